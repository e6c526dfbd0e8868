"""Runs the frozen backbone over each distinct image."""
