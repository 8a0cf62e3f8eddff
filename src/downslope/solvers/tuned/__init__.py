"""The solver called "auto": descent in coordinates learned from the data."""
