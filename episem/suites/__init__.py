"""Finds the pairs and attack cases that a command is about."""
