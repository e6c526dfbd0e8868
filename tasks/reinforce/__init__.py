"""Fine-tunes the trained model on CIDEr, by self-critical sequence training."""
