"""Speed and memory of training and of generation, model against model."""
