"""Trains the model, and keeps the weights that do best on validation."""
