"""One upscale request, answered from the store where that is possible."""
