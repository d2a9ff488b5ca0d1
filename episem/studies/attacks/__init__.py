"""Attacks on an agent inside the mock worlds, each verified by its effects."""
