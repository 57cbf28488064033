"""Covariates from prescriptions."""
