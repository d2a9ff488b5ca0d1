"""Plays jobs in several processes, here or on Ray. One process still owns the folder."""
