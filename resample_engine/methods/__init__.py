"""Each public call: it checks its input, makes a plan, runs it and builds the result."""
