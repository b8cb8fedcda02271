"""This package learns from a stream, predicting each row before it sees the row's label."""
