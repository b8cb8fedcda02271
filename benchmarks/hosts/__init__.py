"""Several hosts on one machine, as network namespaces, for tests and measurements."""
