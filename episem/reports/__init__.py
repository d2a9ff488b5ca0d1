"""A run for people to read: the page, the twin view, charts and tables."""
