"""`poise improve`: retrain from the log, try the result live, and keep what earns more."""
