"""Models and their scores as plain text."""
