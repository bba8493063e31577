"""Run a study's DVC stages side by side, and bring it back after a kill."""
