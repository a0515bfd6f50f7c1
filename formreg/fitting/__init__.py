"""What the models share on the way from a formula and data to estimates."""
