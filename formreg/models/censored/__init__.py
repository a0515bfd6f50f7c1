"""Models of a response that is only known to lie beyond a limit in some rows."""
