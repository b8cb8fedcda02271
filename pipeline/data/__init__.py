"""Turn a name or a file into a table, and the table into blocks of training and test rows."""
