"""The policies being served, and how they follow their files."""
