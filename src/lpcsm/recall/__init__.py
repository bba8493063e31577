"""Identifiers stated in text and asked for later: to train on, and to probe with."""
