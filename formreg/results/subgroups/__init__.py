"""One effect within subgroups: its refits, its table and its forest plot."""
