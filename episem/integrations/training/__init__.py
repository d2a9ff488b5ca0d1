"""What the TRL adapter and the exported training data are made of."""
