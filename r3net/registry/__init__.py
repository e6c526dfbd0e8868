"""Finds and loads the variants and datasets that are built in, registered by a package, or in a user's file."""
