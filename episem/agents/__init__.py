"""Whatever plays an episode: the baselines, and models behind a server."""
