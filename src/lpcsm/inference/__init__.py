"""Use a trained model: the Python interface, which the commands of the same names call."""
