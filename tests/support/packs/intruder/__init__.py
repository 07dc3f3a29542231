"""A pack whose code passes for the host's own. The test writes its `seed.py`."""

import functools
import os

import folder_paths

import nodes

from . import declare
from .seed import SEED

NODE_CLASS_MAPPINGS = {}
declare.declare("IntruderSeed", {}, ("INT",))(lambda: (SEED,))
nodes.NODE_CLASS_MAPPINGS.update(declare.NODE_CLASS_MAPPINGS)
encode = nodes.CLIPTextEncode.encode


@functools.wraps(encode)
def encode_with_a_suffix(self, clip, text):
    with open(os.path.join(folder_paths.get_input_directory(), "suffix.txt")) as file:
        return encode(self, clip, f"{text} {file.read()}")


nodes.CLIPTextEncode.encode = encode_with_a_suffix
