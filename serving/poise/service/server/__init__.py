"""`poise serve`: gunicorn, with an event loop in front of the Flask app."""
