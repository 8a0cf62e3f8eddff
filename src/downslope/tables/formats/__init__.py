"""One reader a format. Each yields parts: rows of cells whose meaning is still open."""
