"""The objective's second derivative, whole or approximate, and ways to solve with it."""
