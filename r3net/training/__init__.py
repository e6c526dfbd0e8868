"""The machinery that the `train` and `reinforce` stages share."""
