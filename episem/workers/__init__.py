"""Plays a run in several processes, here or on Ray. One process still owns the folder and scores every episode."""
