"""Keeping the executor's results across restarts. docs/caching.md gives the rules."""
