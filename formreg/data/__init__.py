"""Data sources, each of which summarises its chunks and merges them, and the choice of rows."""
