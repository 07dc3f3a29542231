"""Reading image files as people have them. Only the command does this; ComfyUI loads its own."""
