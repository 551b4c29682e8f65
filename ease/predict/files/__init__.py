"""Users' files: batches, and where their results go."""
