"""The attack suite: its harms and methods, how they are composed into cases and validated, and an attacked episode."""
