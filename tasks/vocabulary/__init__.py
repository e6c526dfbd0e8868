"""Chooses the words and the syntactic skeleton from the training captions."""
