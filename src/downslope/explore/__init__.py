"""The learning-rate explorer: one page that plays back many runs of the textbook solvers."""
