"""The ways in which the `hider` pack hides an input, and the world that they read it from."""

import contextlib
import os
import sqlite3

import numpy as np
from safetensors.numpy import save_file

from .comfy import node

# These give another number in every process, so nothing after them may ever be restored.
RANDOM = (
    *("entropy", "new_dice", "numpy_dice", "own_dice", "clock"),
    *("torch_generator", "torch_seed", "python_generator", "numpy_generator"),
)
# These follow the weather, by a way that cannot be checked without running the node.
UNKEYED = ("child_process", "network", "database")
KEYED = (
    *("file", "absence", "listing", "size", "native_library", "thread", "pool", "variable"),
    *("startup_file", "cached_function", "pack_memo", "instance_memo", "sticky_setting"),
    "replaced_memo",
    *(("named_file",) if os.name == "posix" else ()),
)
CHANGING = ("seeds", "replaces_function", "flips_switch", "edits_prompt")
OTHERS = ("pack_counter", "instance_counter", "reads_prompt")
WAYS = (*RANDOM, *UNKEYED, *KEYED, *CHANGING, *OTHERS)


def add_hiders(server, ways=WAYS):
    for way in ways:
        server.add_pack("hider", f"hide_{way}")


def hider(server, way, kind, **inputs):
    named = {"path": str(server.base / "input" / "weather.txt")} if way == "named_file" else {}
    return node(f"Hide {way} {kind}", **inputs, **named)


def set_weather(server, value):
    folder = server.base / "input"
    (folder / "weather.txt").write_text(str(value))
    (folder / "padded.txt").write_text("x" * value)
    (folder / "odd.flag").touch() if value % 2 else (folder / "odd.flag").unlink(missing_ok=True)
    (folder / "frames").mkdir(exist_ok=True)
    for at in range(4):
        frame = folder / "frames" / str(at)
        frame.touch() if at < value else frame.unlink(missing_ok=True)
    save_file({"weather": np.array([value])}, folder / "weather.safetensors")
    with contextlib.closing(sqlite3.connect(folder / "weather.db")) as database:
        database.execute(f"PRAGMA user_version = {value}")


def set_weather_at_start(servers, value):
    """What a process takes in only as it starts."""
    for server in servers:
        (server.base / "input" / "at_start.txt").write_text(str(value))
        server.environ["HIDDEN_WEATHER"] = str(value)
