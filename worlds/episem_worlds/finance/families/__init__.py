"""One family a file."""
