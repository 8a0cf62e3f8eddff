"""A table on its way to a solver: placed, labelled, sampled and encoded."""
