"""Where a model runs, and on which fast paths."""
