"""Structured jump processes: interacting components, seen at visits."""
