"""Nodes for tests of the queue, and a handler that changes a prompt each time it is posted."""

import os
import random
import time

import comfy.model_management
import folder_paths
from server import PromptServer

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare


@declare("Gate", {"value": "*", "name": "STRING"}, ("*",))
def gate(value, name):
    """Waits while there is a file of this name in the base folder, and says so in the log."""
    print(f"At the gate {name}.", flush=True)
    while os.path.exists(os.path.join(folder_paths.base_path, name)):
        comfy.model_management.throw_exception_if_processing_interrupted()
        time.sleep(0.02)
    return (value,)


@declare("Rerolled", {"seed": "INT"}, ("INT",))
def rerolled(seed):
    return (seed,)


def roll_seeds(request):
    for node in request["prompt"].values():
        if node["class_type"] == "Rerolled":
            node["inputs"]["seed"] = random.SystemRandom().randrange(10**9)
    return request


PromptServer.instance.add_on_prompt_handler(roll_seeds)


class Paid:
    API_NODE = OUTPUT_NODE = True
    RETURN_TYPES, FUNCTION = (), "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}, "hidden": {"key": "API_KEY_COMFY_ORG"}}

    def run(self, key):
        return {"ui": {"text": [key]}}


NODE_CLASS_MAPPINGS["Paid"] = Paid

if not os.environ.get("WAITING_UPDATED"):

    @declare("Dropped", {}, OUTPUT_NODE=True)
    def dropped():
        return {}


@declare(
    "Choice",
    {"option": (["new"] if os.environ.get("WAITING_UPDATED") else ["old"],)},
    OUTPUT_NODE=True,
)
def choice(option):
    return {}
