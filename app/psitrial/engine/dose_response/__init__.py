"""MCP-Mod (Bretz, Pinheiro and Branson 2005) on estimates with their covariance (docs/dose-response.md)."""
