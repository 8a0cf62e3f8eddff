"""What may be wrong with a fit, in plain words, each with the option that would help."""
