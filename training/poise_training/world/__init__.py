"""The environment's side: what kind of problem it is, and playing it to learn or to be scored."""
