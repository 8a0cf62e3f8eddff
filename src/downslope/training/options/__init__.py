"""The options of `train` and of the commands. Nothing here loads numerics."""
