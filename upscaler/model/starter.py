"""The small model that ships with Encore, so that a first run needs no download."""

from pathlib import Path

STARTER_MODEL = Path(__file__).parents[2] / "models" / "encore-starter-x2.safetensors"
