"""The kinds of file that hold a table."""
