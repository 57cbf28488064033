"""Exact inference: forward and backward sweeps over the joint states of the components that are not always known."""
