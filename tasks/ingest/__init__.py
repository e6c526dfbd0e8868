"""Reads a dataset into pairs, and checks every annotation and image."""
