"""The HTTP service: what requests mean (`core`, `api`), and the ways in (`app`, `server`)."""
