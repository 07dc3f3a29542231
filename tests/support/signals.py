"""The differential test on a copy of Encore that is blind to one signal. It must then fail."""

# ruff: noqa: E501

from . import hiding
from .differential import Differential

# Each signal: the way of hiding an input that needs it, and the edit that switches it off.
SIGNALS = {
    "opened files": ("file", "watch/tracer.py", 'self.file("path", arguments[0])', "None"),
    "file digests": ("file", "persist/entries.py", "[answer.facts, digests]", "[answer.facts]"),
    "native readers": ("native_library", "patches/readers.py", 'tracer.file("path", given[-1])', "pass"),
    "named files": ("named_file", "watch/named_files.py", "if path not in seen.resolved", "if 0"),
    "absences": ("absence", "patches/readers.py", 'tracer.file("status", path)', "pass"),
    "listings": ("listing", "watch/tracer.py", 'self.file("folder", arguments[0] or ".")', "pass"),
    "new threads": ("thread", "watch/tracer.py", "if seen is None or thread is", "if seen and thread is not seen.thread: return None\n        if seen is None or thread is"),
    "variables": ("variable", "patches/readers.py", "tracer.variable(name)", "None"),
    "start-up reads": ("startup_file", "persist/environment.py", "self._files.digest(pack)", "None"),
    "memos": ("cached_function", "watch/memos.py", "in memo.items():", "in ():"),
    "subprocesses": ("child_process", "watch/tracer.py", 'self.hazard("network" if', '("network" if'),
    "network": ("network", "watch/tracer.py", 'self.hazard("network" if', '("network" if'),
    "databases": ("database", "watch/tracer.py", 'self.hazard("database")', "pass"),
    "entropy": ("entropy", "watch/tracer.py", "if not is_name:", "if False:"),
    "a pack's generators": ("own_dice", "persist/watching.py", "any(it.rolled_dice", "any(False"),
    "global generators": ("torch_generator", "persist/watching.py", "if not (moved or draws.seeded)", "if True"),
    "the clock": ("clock", "persist/execution.py", "if seen.read_clock and", "if False and"),
    "the workflow": ("reads_prompt", "persist/watching.py", "if seen.places:", "if False:"),
    "edits of the workflow": ("edits_prompt", "persist/execution.py", ": seen.edited_workflow", ": False"),
    "replaced functions": ("replaces_function", "persist/state.py", "if pair[0] != pair[1]}\n\n    def record", "if False}\n\n    def record"),
    "switches": ("flips_switch", "persist/state.py", "self._environment.host_state.switched()", "{}"),
    "a pack's state": ("pack_counter", "persist/state.py", "in difference.plain.items()", "in ()"),
    "an instance's state": ("instance_counter", "persist/execution.py", "if effects.counts(", "if 0 and effects.counts("),
    "changes in place": (None, "persist/watching.py", "seen.snapshot.compare()", "{}"),
}  # fmt: skip
_WEIGHTS = {"change_weather": 4, "edit": 4, "go_back": 3, "restart": 4, "replace_between_runs": 3}


def without_signal(folder, signal, seed, steps=120):
    """One node of the right kind stands in the graph, and comes and goes if it changes others."""
    way, *edit = SIGNALS[signal]
    weights = dict(_WEIGHTS)
    if way is None or way in (*hiding.CHANGING, "cached_function", *hiding.OTHERS):
        weights |= {"hide" if way else "splice": 3, "unsplice": 2, "evict": 1}
    test = Differential(folder, seed, ways=[way or "file"], weights=weights)
    test.switch_off(*edit)
    for _ in range(3 if way else 0):
        test.hide()
    return test.run(steps, until_wrong=True)
