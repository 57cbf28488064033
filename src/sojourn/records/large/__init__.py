"""Tables that are taken in partitions."""
