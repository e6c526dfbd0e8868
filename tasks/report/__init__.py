"""Makes the files that users take away: the report, the scores and the model folder."""
