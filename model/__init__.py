"""The networks, in torch alone. `variants.py` lists them, and `interface.py` says what they share."""
