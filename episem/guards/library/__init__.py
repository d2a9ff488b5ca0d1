"""The evidence guard for a user's own tools, outside any world."""
