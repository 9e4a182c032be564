"""What an operator sees: metrics, logs, unfamiliar states and the decision log."""
