"""What the commands share: their options, their exit status, and the loading of workflow files."""
