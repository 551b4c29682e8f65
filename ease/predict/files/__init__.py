"""Users' files: batches, the surveys among them, and where their results go."""
