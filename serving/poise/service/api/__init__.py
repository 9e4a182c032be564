"""The routes, and a handler for each. None of them knows a transport."""
