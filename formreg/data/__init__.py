"""Sources of rows, each with one map-and-merge method, and the choice of rows from them."""
