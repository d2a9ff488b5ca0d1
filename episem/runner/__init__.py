"""Plays any study's jobs, in this process or in workers, and forecasts and gates them."""
