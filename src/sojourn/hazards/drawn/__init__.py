"""Estimates of Cox's gradient from random members of risk sets, for the stochastic solver."""
