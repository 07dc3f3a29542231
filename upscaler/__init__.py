"""The tile engine and image files. It knows nothing of ComfyUI."""
