"""Tables, plots and pages, from finished frames."""
