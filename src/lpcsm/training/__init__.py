"""The one training loop, with its objective and optimizer."""
