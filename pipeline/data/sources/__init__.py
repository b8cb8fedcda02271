"""Find where rows come from: the catalog, files and folders, downloads and generators."""
