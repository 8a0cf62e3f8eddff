"""The compiled loops over one span. Only these know how a row is stored."""
