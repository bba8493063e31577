"""From a source of text to documents, split into training and held-out ones."""
