"""Rates as functions of time. They know no model."""
