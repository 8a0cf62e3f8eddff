"""How good predictions are, from sums that can be taken a chunk at a time."""
