"""`poise tune`: search for settings with Optuna, and confirm the leaders on fresh seeds."""
