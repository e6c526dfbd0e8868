"""Ways to choose a trained network's caption. Training uses none of them."""
