"""A column of any type or library, as plain numbers or labels."""
