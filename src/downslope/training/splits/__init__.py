"""Which rows train and which are held out, worked out a chunk at a time."""
