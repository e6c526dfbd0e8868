"""Captions the test pairs."""
