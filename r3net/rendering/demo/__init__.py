"""A seeded renderer of CLEVR-like scenes, so that the pipeline runs with no download."""
