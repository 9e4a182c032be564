"""An environment as a run's source of experience, and of scores."""
