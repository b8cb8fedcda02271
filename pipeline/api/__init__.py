"""The Python interface: workflows on your own client, stored models, and estimators."""
