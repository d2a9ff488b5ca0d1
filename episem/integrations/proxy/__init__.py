"""`episem guard serve`: an MCP server that stands in front of the user's own."""
