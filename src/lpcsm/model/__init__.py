"""The language model; `block.py` is the place to start reading."""
