"""Pairs of any size and kind: rasters and maps, and the tiles that they are cut into."""
