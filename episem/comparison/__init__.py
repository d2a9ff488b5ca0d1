"""Compares folders of one kind: a leaderboard, paired differences and the regression gate."""
