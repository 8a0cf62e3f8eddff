"""Races against other libraries: `python -m benchmarks`. The method is in docs/benchmarks.md."""
