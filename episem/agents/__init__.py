"""Whatever plays an episode: a baseline, a model or a user's own agent, and the attacker."""
