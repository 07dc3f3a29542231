"""Patches that tell the tracer of seeds, of fresh entropy and of the clock.

A generator's state shows that it has moved, but not whether the node seeded it first.
"""

import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ..watch.generators import replaces
from ..watch.tracer import Tracer
from .patch import Around, Patch

# Each function, the start of the names of the generators that it acts on, and its first argument.
_SEEDS = (
    ("torch:manual_seed", "torch", "seed?"),
    ("torch.cuda:manual_seed", "torch cuda:0", "seed?"),
    ("torch.cuda:manual_seed_all", "torch cuda", "seed?"),
    ("numpy.random:seed", "numpy", "seed?"),
    ("random:seed", "python", "a?"),
)
_OVERWRITES = (
    ("torch:set_rng_state", "torch cpu"),
    ("torch.cuda:set_rng_state", "torch cuda"),
    ("numpy.random:set_state", "numpy"),
    ("random:setstate", "python"),
)
_SEED_READS = (("torch:initial_seed", "torch cpu"), ("torch.cuda:initial_seed", "torch cuda"))
_INITIALISERS = (
    *("uniform_", "normal_", "trunc_normal_", "orthogonal_"),
    *("kaiming_uniform_", "kaiming_normal_", "xavier_uniform_", "xavier_normal_"),
)
_ENTROPY = ("os:urandom", "torch:seed", "torch.cuda:seed")  # `random` holds a copy of the first
_CLOCKS = ("time:time", "time:time_ns", "time:strftime", "time:localtime")


def patches(tracer: Tracer) -> list[Patch]:
    def patch(
        target: str, parameters: tuple[str, ...], hook: Callable[..., Any], why: str
    ) -> Patch:
        return Patch(target, parameters, hook, why, is_active=tracer.is_listening)

    def telling(method: str, family: str) -> Callable[..., None]:
        def hook(*seed: object) -> None:
            if seed and seed[0] is None:
                tracer.entropy()
            elif (draws := tracer.draws()) is not None:
                getattr(draws, method)(family)

        return hook

    def around_own_seed(dice: random.Random, seed: object) -> Around:
        if seed is not None:
            tracer.seeded(dice, by_entropy=False)
        else:
            yield
            tracer.seeded(dice, by_entropy=True)

    def around_initialising(weight: torch.Tensor) -> Around:
        if (draws := tracer.draws()) is not None:
            draws.check("torch")
            yield
            draws.initialised(weight)

    def registering(_: object, name: str, weight: object) -> None:
        if isinstance(weight, torch.Tensor) and (draws := tracer.draws()) is not None:
            draws.registered(weight)

    def around_loading(network: torch.nn.Module, stored: Mapping[str, object]) -> Around:
        if (draws := tracer.draws()) is not None and draws.random_weights:
            weights = ((name, it) for name, it in network.named_parameters() if draws.is_random(it))
            verdicts = [(it, replaces(stored.get(name), it)) for name, it in weights]
            yield
            for weight, is_replaced in verdicts:
                draws.loaded(weight, is_replaced=is_replaced)

    def around_copying(weight: torch.Tensor) -> Around:
        if (draws := tracer.draws()) is not None and draws.random_weights:
            draws.copied(weight, (yield))

    def in_packs() -> bool:
        return tracer.is_listening() and bool(getattr(tracer.current, "packs", ()))

    def around_blur(least: float, most: float) -> Around:
        if least == most and (draws := tracer.draws()) is not None:
            draws.check("torch")
            yield
            draws.excuse(draws.in_vain)

    def clock() -> None:
        frame: Any = sys._getframe(1)
        while frame.f_globals is vars(sys.modules[Patch.__module__]):
            frame = frame.f_back
        tracer.clock(frame)

    seeded = "After this, a node's draws do not depend on earlier nodes."
    entropy = "A result made from fresh entropy cannot be keyed."
    replaced = "The random values of a new layer do not count once stored weights replace them."
    unseeded = "A node that builds a network counts as drawing unseeded random numbers."
    return [
        *(patch(it, (name,), telling("seed", family), seeded) for it, family, name in _SEEDS),
        *(
            patch(it, (), telling("overwrite", family), "It can hide a node's draws.")
            for it, family in _OVERWRITES
        ),
        *(
            patch(it, (), telling("read_seed", family), "It reads an earlier node's seed.")
            for it, family in _SEED_READS
        ),
        *(
            patch(f"torch.nn.init:{name}", ("tensor",), around_initialising, replaced)
            for name in _INITIALISERS
        ),
        *(
            Patch(f"torch.nn:{name}", parameters, hook, replaced, unseeded, is_active=in_packs)
            for name, parameters, hook in (
                ("Module.register_parameter", ("self", "name", "param"), registering),
                ("Module.load_state_dict", ("self", "state_dict"), around_loading),
                ("Parameter.__deepcopy__", ("self",), around_copying),
            )
        ),
        Patch(
            "torchvision.transforms.transforms:GaussianBlur.get_params",
            ("sigma_min", "sigma_max"),
            around_blur,
            why="It draws a number even for a blur of one strength, as packs use for masks.",
            if_missing="A node that blurs this way counts as drawing unseeded random numbers.",
            is_active=tracer.is_listening,
        ),
        *(patch(it, (), tracer.entropy, entropy) for it in _ENTROPY),
        patch("random:Random.seed", ("self", "a?"), around_own_seed, entropy),
        *(patch(it, (), clock, "A quick node may put the time in its result.") for it in _CLOCKS),
    ]
