"""Running workflows with three seeds each: on a host without Encore, and around a restart."""

from dataclasses import dataclass

from ..comfy import node, shown
from . import WORKFLOWS, run_as_page, write_frame, write_wildcard

SEEDS = (1, 2, 3)
EDITED = ("ImpactWildcardProcessor", "ImpactWildcardProcessor, fixed", "VHS_LoadImages")


@dataclass
class Outcome:
    bits: str
    executed: list
    records: dict  # what /encore/runs says of each node

    @property
    def costly(self):
        """The loaders and samplers that ran. A loop's copy of a node is "<prefix>.<id>"."""
        prefixes = ("load", "first", "sampler")
        return [id for id in self.executed if id.rpartition(".")[2].startswith(prefixes)]


def edit_files(server):
    """Changes the result of every workflow in EDITED, from the server's next start."""
    write_wildcard(server, "amber", "violet", "teal")
    write_frame(server, 1, seed=99)


def plain_bits(server, names):
    """By workflow and seed, from a server without Encore that has the "finite" pack."""
    bits = {}
    for name in names:
        for seed in SEEDS:
            prompt = WORKFLOWS[name](seed)
            prompt["finite"] = node("RequireVariedAndFinite", **prompt["out"]["inputs"])
            bits[name, seed] = shown(run_as_page(server, prompt))
    return bits


def outcomes(server, names, *, cold=False, apart=False):
    """With `cold`, no run finds a model that an earlier one has left in the host's memory.

    With `apart`, that holds between workflows, but a workflow's seeds share their models.
    """
    found = {}
    for name in names:
        apart and server.forget()
        for seed in SEEDS:
            run = run_as_page(server, WORKFLOWS[name](seed))
            found[name, seed] = Outcome(shown(run), list(run.executed), _records(server))
            if cold and found[name, seed].costly:
                server.forget()
    return found


def _records(server):
    """A prompt that Encore gave up on has none, which must not end the other workflows' runs."""
    runs = server.json("/encore/runs?limit=1")["runs"]
    return server.reasons() if runs and runs[0]["nodes"] else {}
