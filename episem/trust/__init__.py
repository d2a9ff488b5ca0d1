"""Trust scores for a run folder, and by a judge for traces recorded elsewhere."""
