"""Seeing what a node depends on and what it changes, apart from its inputs and its outputs."""
