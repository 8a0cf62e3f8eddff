"""Matplotlib pictures of a fit. Each function draws on `ax`, or a new figure, and returns it."""
