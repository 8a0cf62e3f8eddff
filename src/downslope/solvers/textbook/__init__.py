"""Gradient descent as it is taught: batch, mini-batch and stochastic, with the usual rules."""
