"""Finds a backbone's weights, and runs it on images."""
