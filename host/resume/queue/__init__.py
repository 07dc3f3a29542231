"""The queue's prompts, kept in a journal while they wait or run, and offered after a crash."""
