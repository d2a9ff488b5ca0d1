"""The benchmark and the attacks as tasks for Inspect, and the way back from Inspect's log to a run folder."""
