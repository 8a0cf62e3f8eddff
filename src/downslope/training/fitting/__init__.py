"""One fit, with the choice of its penalty, and the many fits that judge it."""
