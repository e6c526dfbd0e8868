"""The demo's solids in crowded scenes, under a camera that moves as much as CLEVR-Change's."""
