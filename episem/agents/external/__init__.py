"""Agents that run their own loop: a Python function, or a command that speaks MCP."""
