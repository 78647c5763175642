"""From a problem to its replicates: the table of routes, and the one driver that runs them."""
