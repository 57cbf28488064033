"""Compiled kernels, and mapping them over partitions of whole subjects."""
