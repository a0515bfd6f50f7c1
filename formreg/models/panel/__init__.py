"""Models with absorbed factors or instruments."""
