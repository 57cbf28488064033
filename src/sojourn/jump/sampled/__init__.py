"""Sampled inference, for more components than a joint state space can hold: a Gibbs sampler of whole paths."""
