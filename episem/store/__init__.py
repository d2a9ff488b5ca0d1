"""What is kept on disk: the folder, the journal, and a run's manifest."""
