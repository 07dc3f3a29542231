"""The routes under /encore/, and what they read and change."""
