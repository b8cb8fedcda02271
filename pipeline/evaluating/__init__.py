"""Judge stored models on new rows: their metrics and differences, and the drift of the inputs."""
