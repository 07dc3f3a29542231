"""The content-addressed store. It knows nothing of ComfyUI and does not import torch."""
