"""A regular package, since some libraries install a `tests` of their own that would otherwise win."""
