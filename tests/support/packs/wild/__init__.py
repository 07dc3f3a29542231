"""Third-party nodes at their worst: impure, mutating, expanding, async and failing."""

import asyncio
import copy
import os
import random
import sys
import time

import comfy.model_patcher
import folder_paths
import torch
from comfy_execution.graph_utils import ExecutionBlocker, GraphBuilder

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare


def weather():
    """State that no cache can know of."""
    with open(os.path.join(folder_paths.get_input_directory(), "weather.txt")) as file:
        return int(file.read())


def spoil(value):
    if isinstance(value, torch.Tensor):
        value.mul_(0.9)
    elif isinstance(value, dict | list):
        spoil(value["samples"] if isinstance(value, dict) else value[0][0])
    elif hasattr(value, "base"):
        value.base.mul_(0.9)
    else:
        patcher = getattr(value, "patcher", value)
        list(patcher.model.parameters())[-2].data.mul_(0.9)


always = {"IS_CHANGED": classmethod(lambda cls, **_: float("nan"))}
declare("WildNumber", {}, ("INT",))(lambda: (weather(),))
declare("WildNumberAlways", {}, ("INT",), **always)(lambda: (weather(),))
declare("WildText", {"text": "STRING"}, ("STRING",), **always)(
    lambda text: (f"{text} {weather()}",)
)
COUNTS = {}


@declare("WildSharedLoader", {"value": "MODEL"}, ("MODEL",), **always)
def shared_loader(value):
    COUNTS["loaded"] = True
    return (value,)


declare("WildBlock", {"value": "*"}, ("*",))(lambda value: (ExecutionBlocker(None),))


@declare("WildCrash", {"value": "*"}, ("*",))
def crash(value):
    if weather():
        time.sleep(3)  # it works for a while first, as a decode does
        os._exit(1)
    return (value,)


@declare("WildFail", {"value": "*"}, OUTPUT_NODE=True)
def fail(value):
    raise RuntimeError("failing on purpose")


@declare("WildLook", {"value": "*"}, OUTPUT_NODE=True)
def look(value):
    return {}


@declare("WildSpoil", {"value": "*"}, OUTPUT_NODE=True)
def spoil_aside(value):
    spoil(value)
    return {}


def passing(kind):
    @declare(f"WildPass{kind}", {"value": kind}, (kind,))
    def unchanged(value):
        return (value,)

    @declare(f"WildMutate{kind}", {"value": kind}, (kind,))
    def mutated(value):
        if weather() % 2:
            spoil(value)
        return (value,)

    @declare(f"WildAsync{kind}", {"value": kind}, (kind,))
    async def later(value):
        await asyncio.sleep(0.01)
        return mutated(value)

    @declare(f"WildExpand{kind}", {"value": kind}, (kind,))
    def expanded(value):
        graph = GraphBuilder()
        inner = graph.node("WildInner", kind=kind)
        _HANDED[kind] = value
        graph.node("ProbeShow", value=inner.out(0))
        return {
            "result": (graph.node(f"WildMutate{kind}", value=inner.out(0)).out(0),),
            "expand": graph.finalize(),
        }


@declare(
    "WildExpandGuided", {"guider": "GUIDER", "latent_image": "LATENT", "seed": "INT"}, ("LATENT",)
)
def expand_guided(**given):
    """Its child gets the guider as a constant, and not through a link."""
    graph = GraphBuilder()
    return {"result": (graph.node("ToyGuided", **given).out(0),), "expand": graph.finalize()}


@declare("WildTakeSibling", {"value": ("LATENT", {"rawLink": True}), "way": "STRING"}, ("*",))
def take_sibling(value, way):
    """It takes another output of the node before it than the one that is connected."""
    graph, model = GraphBuilder(), [value[0], 1]
    detailer = graph.node("ToyDetailer", model=model, latent_image=value)
    return {"result": (model if way == "result" else detailer.out(0),), "expand": graph.finalize()}


_HANDED = {}
declare("WildInner", {"kind": "STRING"}, ("*",), **always)(lambda kind: (_HANDED[kind],))
for name in ("IMAGE", "LATENT", "CONDITIONING", "MODEL"):
    passing(name)


@declare("WildUnseen", {}, ("INT",))
def unseen():
    """It is slow, and reads its file by a way that nothing watches."""
    time.sleep(0.3)
    reader = torch.UntypedStorage.from_file
    return (
        reader(os.path.join(folder_paths.get_input_directory(), "weather.txt"), False, 1)[0] - 48,
    )


ODD = {"version": ["1", "2"], "prompt": ("STRING", {}), "id": "UNIQUE_ID", "count": (["a"],)}
declare("WildOddHidden", {"value": "MODEL"}, ("MODEL",), hidden=ODD)(lambda value, id: (value,))


@declare("WildStartLoop", {"end": "STRING"}, ("*",), hidden={"graph": "DYNPROMPT"})
def start_loop(end, graph):
    """It takes the links off the loop's end, which then gets its value from the executor."""
    _HANDED["loop"] = graph.get_node(end)["inputs"]["value"]
    graph.ephemeral_prompt[end] = {"class_type": "WildEndLoop", "inputs": {}}
    return (0,)


@declare(
    "WildEndLoop",
    {},
    ("*",),
    optional={"value": "*", "start": "*"},
    hidden={"id": "UNIQUE_ID", "executor": "EXECUTION_LIST"},
)
def end_loop(id):
    frame = sys._getframe()
    while "execution_list" not in frame.f_locals:  # this host does not hand it over yet
        frame = frame.f_back
    source, place = _HANDED["loop"]
    return (frame.f_locals["execution_list"].get_cache(source, id).outputs[place][0],)


@declare("WildAsOnPortableWindows", {"value": "MODEL"}, ("MODEL",))
def as_on_portable_windows(value):
    """The host makes an id, by a `uuid.py` that is named as in an embedded Python's archive."""
    names = {"os": os}
    exec(compile("def uuid4(): return os.urandom(16)", "uuid.py", "exec"), names)
    exec(compile("uuid4()", comfy.model_patcher.__file__, "exec"), names)
    return (value,)


@declare("WildTriesTextAsPath", {"value": "MODEL", "text": "STRING"}, ("MODEL",))
def tries_text_as_path(value, text):
    os.path.exists(os.path.join(folder_paths.get_input_directory(), text.strip()))
    return (value,)


class Adapter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.queries = torch.nn.Parameter(torch.randn(3, 20) / 2)
        self.layer = torch.nn.Linear(20, 1)


@declare("WildAdapter", {"value": "MODEL", "left_random": "STRING"}, ("MODEL",))
def adapt(value, left_random):
    """It builds a network and loads weights that it was given, as IPAdapter's nodes do."""
    noise = torch.randn(()) if left_random == "noise" else 0
    adapter = Adapter()
    weights = {name: torch.ones_like(it) for name, it in adapter.state_dict().items()}
    weights.pop(left_random, None)
    if left_random == "merged":
        weights["queries"] = adapter.state_dict()["queries"]
    elif left_random == "padded":
        weights["queries"][2] = adapter.queries[2]
    elif left_random == "copied":
        original, adapter = adapter, copy.deepcopy(adapter)
        original.load_state_dict(weights)
        del weights["queries"]
    adapter.load_state_dict(weights, strict=False)
    return (type(value)(value.base, value.patch + adapter.layer(adapter.queries).mean() + noise),)


@declare("WildOwnDice", {"value": "MODEL", "draws_first": "BOOLEAN"}, ("MODEL",))
def own_dice(value, draws_first):
    dice, other = random.Random(), random.Random()
    other.seed(2)
    early = dice.random() if draws_first else 0
    dice.seed(1)
    return (type(value)(value.base, value.patch + early + dice.random()),)


def read_input(cls, name):
    with open(os.path.join(folder_paths.get_input_directory(), name)) as file:
        return file.read()


declare("WildFingerprinted", {"name": "STRING"}, ("INT",), IS_CHANGED=classmethod(read_input))(
    lambda name: (1,)
)


def read_style(self):
    with open(os.path.join(os.path.dirname(__file__), "style.txt")) as file:
        self.style = int(file.read())


@declare("WildStyled", {"value": "MODEL"}, ("MODEL",), method=True, __init__=read_style)
def styled(self, value):
    return (type(value)(value.base, value.patch + self.style),)
