"""Check and time the whole GPU path on one card, within eight minutes."""
