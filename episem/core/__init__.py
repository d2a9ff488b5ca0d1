"""What every other part uses: errors, settings, secrets, budgets, the pool, files and the terminal."""
