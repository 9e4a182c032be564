"""The decision log, as the service writes it."""
