"""Ray-traces the demo datasets."""
