"""episem inside other programs: Inspect, MCP clients and trainers."""
