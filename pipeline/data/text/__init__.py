"""Free text: how it is recognised, kept beside a table, and hashed."""
