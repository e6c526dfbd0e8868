"""Finds users' files, tells their formats, and reads their tables."""
