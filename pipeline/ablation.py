import pipeline.goals
