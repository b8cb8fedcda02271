"""From what a command asks for to its finished steps: plans, attempts and predictions."""
