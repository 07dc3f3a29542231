"""A pack that hides one input from its nodes' keys. Its folder's name, hide_<way>, says how."""

import copy
import ctypes
import functools
import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import folder_paths
import numpy as np
import safetensors
import torch
from comfy.cli_args import args

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

WAY = Path(__file__).parent.name.removeprefix("hide_")
INPUT = Path(folder_paths.get_input_directory())
WAYS = {}
STATE = {"count": 0, "flag": 0}
MEMO, SLOT = {}, {"kept": [("", 0, ...)]}
POOL = ThreadPoolExecutor(1)
DICE = random.Random()
INTERPOLATE = torch.nn.functional.interpolate
AT_START = int((INPUT / "at_start.txt").read_text()) if WAY == "startup_file" else 0


def way(function):
    WAYS[function.__name__] = function


def weather():
    return int((INPUT / "weather.txt").read_text())


def natively(path):
    """No hook of Python's sees this."""
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    file = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"r"))
    digit = libc.fgetc(file) - ord("0")
    libc.fclose(file)
    return digit


def samplers(prompt):
    return [node["inputs"] for node in prompt.values() if "Sampler" in node["class_type"]]


remembered = functools.cache(weather)
WAYS |= {
    "file": lambda **_: weather(),
    "absence": lambda **_: (INPUT / "odd.flag").exists(),
    "listing": lambda **_: len(os.listdir(INPUT / "frames")),
    "size": lambda **_: os.path.getsize(INPUT / "padded.txt"),
    "named_file": lambda path, **_: natively(path),
    "pool": lambda **_: POOL.submit(weather).result(),
    "variable": lambda **_: int(os.environ["_".join(["HIDDEN", "WEATHER"])]),
    "startup_file": lambda **_: AT_START,
    "cached_function": lambda **_: remembered(),
    "pack_memo": lambda **_: MEMO["it"][0] if MEMO else MEMO.setdefault("it", [weather(), ...])[0],
    "entropy": lambda **_: int.from_bytes(os.urandom(2), "big"),
    "new_dice": lambda **_: random.Random().randrange(10**4),
    "numpy_dice": lambda **_: int(np.random.default_rng().integers(10**4)),
    "own_dice": lambda **_: DICE.randrange(10**4),
    "torch_generator": lambda **_: int(torch.randint(10**4, ())),
    "torch_seed": lambda **_: torch.initial_seed() % 10**4,
    "python_generator": lambda **_: random.randrange(10**4),
    "numpy_generator": lambda **_: int(np.random.randint(10**4)),
    "clock": lambda **_: time.time_ns() // 1000 % 10**4,
    "reads_prompt": lambda prompt, **_: sum(it["seed"] == 2 for it in samplers(prompt)),
}


@way
def native_library(**_):
    with safetensors.safe_open(str(INPUT / "weather.safetensors"), "np") as file:
        return int(file.get_tensor("weather")[0])


@way
def thread(**_):
    found = []
    worker = threading.Thread(target=lambda: found.append(weather()))
    worker.start(), worker.join()
    return found[0]


@way
def instance_memo(self, **_):
    if not hasattr(self, "memo"):
        self.memo = [weather(), ...]
    return self.memo[0]


@way
def replaced_memo(**_):
    """It keeps one entry, and fills it anew whenever the flag has changed."""
    if SLOT["kept"][0][0] != (flag := str((INPUT / "odd.flag").exists())):
        SLOT["kept"][0] = flag, weather(), ...
    return SLOT["kept"][0][1]


@way
def child_process(**_):
    code = f"print(open({str(INPUT / 'weather.txt')!r}).read())"
    return int(subprocess.check_output([sys.executable, "-S", "-c", code]))


@way
def network(**_):
    address = f"http://127.0.0.1:{args.port}/view?type=input&filename=weather.txt"
    with urllib.request.urlopen(address) as answer:
        return int(answer.read())


@way
def database(**_):
    connection = sqlite3.connect(INPUT / "weather.db")
    value = connection.execute("PRAGMA user_version").fetchone()[0]
    connection.close()
    return value


@way
def pack_counter(**_):
    global AT_START
    AT_START += 7
    return AT_START


@way
def instance_counter(self, **_):
    self.count = getattr(self, "count", 0) + 7
    return self.count


@way
def sticky_setting(**_):
    STATE["flag"] |= weather() % 2
    return STATE["flag"]


@way
def seeds(**_):
    torch.manual_seed(weather())
    return 0


@way
def replaces_function(**_):
    def dimmed(*given, **named):
        return INTERPOLATE(*given, **named) * 0.9

    if weather() % 2:
        torch.nn.functional.interpolate = dimmed
    return 0


@way
def flips_switch(**_):
    if weather() % 2:
        torch.backends.cudnn.deterministic = True
    return 0


@way
def edits_prompt(prompt, **_):
    for inputs in samplers(prompt):
        # As native code would look. A look that Encore saw would give the edit away by itself.
        if not isinstance(dict.get(inputs, "seed"), list):
            inputs["seed"] = 1 + weather() % 2
    return 0


def hiding(kind, inputs):
    """Declares a node that gets the hidden number, and makes its output with it."""

    def register(function):
        def run(self, path="", prompt=None, **given):
            return (function(int(WAYS[WAY](self=self, path=path, prompt=prompt)), **given),)

        hidden = {"prompt": "PROMPT"} if "prompt" in WAY else {}
        options = {"optional": {"path": "STRING"}, "hidden": hidden, "method": True}
        declare(f"Hide {WAY} {kind}", inputs, (kind,), **options)(run)

    return register


@hiding("INT", {})
def number(hidden):
    return hidden


@hiding("LATENT", {"value": "LATENT", "vae": "VAE"})
def shifted(hidden, value, vae):
    return {"samples": value["samples"] + hidden / 100}


@hiding("MODEL", {"value": "MODEL"})
def patched(hidden, value):
    if hasattr(value, "clone"):
        model = value.clone()
        model.set_model_sampler_post_cfg_function(lambda given: given["denoised"] + hidden / 100)
        return model
    model = copy.copy(value)
    model.patch = model.patch + hidden / 100
    return model
