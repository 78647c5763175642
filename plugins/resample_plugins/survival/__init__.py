"""Times to an event, some of which are censored."""
