"""The systems that an experiment can name, and how each kind is trained and exported."""
