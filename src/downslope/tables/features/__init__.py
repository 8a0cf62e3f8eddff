"""From columns to the design matrix."""
