"""The `encore` command."""
