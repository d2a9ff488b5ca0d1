"""Episodes to verdicts to metrics, from pairs and traces alone."""
