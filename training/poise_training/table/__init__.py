"""A table of past decisions as a run's source of experience, and of an honest estimate."""
