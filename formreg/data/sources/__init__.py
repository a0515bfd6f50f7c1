"""Where rows come from: memory, files, a stream or a cluster."""
