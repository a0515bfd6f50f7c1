"""The plots and checks of a regression of times to an event."""
