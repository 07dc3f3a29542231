"""Everything that knows the executor or the server."""
