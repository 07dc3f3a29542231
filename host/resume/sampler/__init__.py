"""Resuming a sampler: the network's outputs are recorded call by call, and replayed next time."""
