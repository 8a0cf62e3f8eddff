"""Races against other libraries. Run `python -m benchmarks`; the method is in docs/benchmarks.md."""
