"""The benchmark and the attacks as tasks for Inspect, and the way back from its log to a run folder."""
