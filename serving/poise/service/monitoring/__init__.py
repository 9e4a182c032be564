"""What an operator sees: metrics, logs and unfamiliar states."""
