"""Pages for people: the run report."""
