"""The frames of one scene over time: a folder of stills, or a video."""
