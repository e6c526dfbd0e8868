"""What lies on disk: cache keys, publishing, and one module per format."""
