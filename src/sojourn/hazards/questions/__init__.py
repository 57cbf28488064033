"""What a fitted hazard model predicts, and how it agrees with data."""
