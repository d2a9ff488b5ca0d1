"""The attack suite: harms crossed with methods."""
