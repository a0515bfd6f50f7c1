"""The models, one to a file. `saving` is here only because old pickles name it."""
