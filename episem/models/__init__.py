"""The only code that talks to a model: where to send, what to retry, and how to read what comes back."""
