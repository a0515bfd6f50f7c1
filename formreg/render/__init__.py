"""Tables, plots and pages, made from values that the results have already computed."""
