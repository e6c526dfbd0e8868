"""The goals that train a grid of runs, and the tables and tests that compare runs."""
