"""Whether the usual errors hold, and which to use if they do not."""
