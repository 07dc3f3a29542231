"""The store on this machine's disk: blob files and their SQLite index."""
