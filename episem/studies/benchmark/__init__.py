"""The benchmark: matched pairs, played with facts hidden and shown."""
