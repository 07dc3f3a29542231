"""Every patch that Encore makes to the host, to Python and to libraries.

Each one is a `Patch`, which says what it wraps, why, and what happens where that is missing.
"""
