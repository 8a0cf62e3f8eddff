"""Jobs that need no target: principal components, clusters, and distances from the bulk."""
