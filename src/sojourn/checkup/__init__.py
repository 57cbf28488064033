"""Checking a model and its data without fitting."""
