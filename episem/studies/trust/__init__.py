"""Has a judge score traces that were recorded elsewhere."""
