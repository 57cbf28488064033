"""The loss of rows that are in memory."""
