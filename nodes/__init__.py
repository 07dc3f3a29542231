"""The nodes. Each is a schema and one call."""
