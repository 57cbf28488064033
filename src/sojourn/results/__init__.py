"""What a fit shows and saves."""
