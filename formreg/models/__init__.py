"""A folder for each topic, with its estimators, results, plots and saved fields."""
