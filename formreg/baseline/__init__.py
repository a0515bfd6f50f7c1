"""A paper's first table: what the subjects were like, in each group."""
