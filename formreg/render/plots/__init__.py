"""The plots that several topics draw, and what all plots share."""
