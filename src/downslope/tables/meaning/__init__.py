"""From cells as they were typed to columns of one kind."""
