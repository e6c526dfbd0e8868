"""What is ours, and not in the paper."""
