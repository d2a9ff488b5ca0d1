"""Talking to model servers: where to send, what to retry, and how to read what comes back."""
