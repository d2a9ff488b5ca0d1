"""The benchmark as a task for Inspect, and the way back from Inspect's log to a run folder."""
