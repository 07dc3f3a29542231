"""Faster ways to run particular architectures. Each equals the plain model up to rounding."""
