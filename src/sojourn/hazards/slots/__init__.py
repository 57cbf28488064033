"""The side of a loss that sees slots of time, and the baselines that are profiled out on them."""
