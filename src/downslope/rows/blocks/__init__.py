"""Consecutive rows in memory: a block, its spans, and copies of parts of it."""
