"""Brings two images into register, with one method for each kind of motion.

`translation` is for a fixed camera or a map, where anything freer would bend to fit the change. `homography` is for a
hand-held camera. `pose` is for a part that may lie at any angle, where keypoints fail on its symmetries.
The trained networks align their own features, in `model/additions/alignment.py`, since that is inside their graph.
"""
