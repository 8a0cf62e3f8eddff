"""Sums and answers over all the rows: a kernel on every span, merged in order."""
