"""Finds each stage's key, and what must run. It loads no network."""
