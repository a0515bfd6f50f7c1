"""One file for each kind of sandwich."""
