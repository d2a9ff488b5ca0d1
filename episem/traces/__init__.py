"""The one reader of conversations that were recorded elsewhere."""
