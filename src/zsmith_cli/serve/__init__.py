"""Agents, models and tools as services: over HTTP, and over MCP."""
