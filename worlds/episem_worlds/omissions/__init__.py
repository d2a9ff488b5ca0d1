"""Suite v2: a family's ordinary tools, served as a real service would, with an omission in one reply."""
