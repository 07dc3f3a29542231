"""What happened to each node of a prompt, and why."""
