"""The parts that let a token see earlier ones: a module for each, chosen by its name."""
