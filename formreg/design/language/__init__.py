"""From a formula's text to a checked `Formula`."""
