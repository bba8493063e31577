"""Evaluations, a module each: a model and its settings in, rows out."""
