"""A training run: its loop, the choice of its best policy, and the files that it leaves."""
