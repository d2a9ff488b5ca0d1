"""Guards judge a call before it runs."""
