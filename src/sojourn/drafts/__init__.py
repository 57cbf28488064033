"""A first model file for a table. Every choice in it is a guess, and its comments say so."""
