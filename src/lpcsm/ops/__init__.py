"""The tensor operations that the model is built from."""
