"""Nested Learning: levels of update frequency, and the experiments on them."""
