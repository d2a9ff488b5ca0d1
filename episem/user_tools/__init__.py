"""A user's own tools: an MCP server, or Python functions."""
