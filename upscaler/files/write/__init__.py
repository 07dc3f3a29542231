"""Writing image files: strip by strip, on all cores, while the model runs."""
