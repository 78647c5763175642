"""Many jobs on one pool of workers, from Python or from a job file."""
