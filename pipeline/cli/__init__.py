"""The commands share this code: their options, their exit status, and loading a workflow."""
