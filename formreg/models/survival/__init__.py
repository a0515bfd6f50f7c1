"""Times to an event, and matched sets, which share their risk sets."""
