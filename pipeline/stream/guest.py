"""This is the former name of the adapter for a user's learner."""

from pipeline.stream.user_learner import UserLearner

Guest = UserLearner
