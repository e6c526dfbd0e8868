"""The parts of a scene that the user leaves out, or keeps to."""
