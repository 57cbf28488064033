"""Cox's loss with exposure features that move between event times, computed on demand from the doses."""
