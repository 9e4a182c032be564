"""The HTTP service: its parts (`core`), what requests mean (`api`), and the ways in."""
