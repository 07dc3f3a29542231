"""Running an upscale model on one tile: its device, precision, channels and memory."""
