"""Cutting an image into tiles, and putting the upscaled tiles together again."""
