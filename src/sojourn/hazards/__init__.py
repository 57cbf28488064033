"""Hazard regression on counting-process rows: Cox, Aalen and the Poisson sieve."""
