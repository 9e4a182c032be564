"""Make a user's environment, step it, and play episodes in it. Every command does so from here."""
