"""Each module gives some rows of the table."""
