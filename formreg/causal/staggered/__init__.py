"""`did`: units that adopt a treatment at different times."""
