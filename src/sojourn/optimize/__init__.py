"""Solvers and penalties. They know no model."""
