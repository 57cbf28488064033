"""Sampled inference, for more components than a joint state space can hold: Rao and Teh's Gibbs sampler."""
