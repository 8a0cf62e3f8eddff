"""The rows one after another, for stochastic steps."""
