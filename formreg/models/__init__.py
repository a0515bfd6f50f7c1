"""A model and its result for each family. Results hold estimates and delegate."""
