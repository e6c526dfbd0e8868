"""The frozen networks that turn pixels into a grid of features."""
