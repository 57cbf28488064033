"""The hazard models on rows that are in partitions."""
