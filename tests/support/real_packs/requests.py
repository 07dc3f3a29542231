"""Queueing a prompt with all that the page would send along."""

from urllib.parse import quote

_BLANK = {"INT": 0, "FLOAT": 0.0, "STRING": "", "BOOLEAN": False}


def run_as_page(server, prompt, **options):
    """Widgets that the prompt leaves out have their defaults, and the workflow goes with it."""
    filled = {id: _with_widgets(server, node) for id, node in prompt.items()}
    nodes = [_as_drawn(id, node) for id, node in filled.items()]
    workflow = {"nodes": nodes, "links": [], "groups": [], "extra": {}, "version": 0.4}
    return server.run(filled, extra_data={"extra_pnginfo": {"workflow": workflow}}, **options)


def _with_widgets(server, node):
    name = node["class_type"]
    declared = server.json(f"/object_info/{quote(name)}")[name]["input"]
    widgets = {}
    for key, (kind, *rest) in (declared.get("required", {}) | declared.get("optional", {})).items():
        options = rest[0] if rest else {}
        choices = options.get("options") if kind == "COMBO" else kind
        if options.get("forceInput"):
            continue
        if isinstance(choices, list):
            widgets[key] = options["default"] if options.get("default") in choices else choices[0]
        elif kind in _BLANK:
            widgets[key] = options.get("default", _BLANK[kind])
    return {**node, "inputs": widgets | node["inputs"], "_meta": {"title": name}}


def _as_drawn(id, node):
    inputs = node["inputs"]
    return {
        "id": id,
        "type": node["class_type"],
        "mode": 0,
        "properties": {},
        "inputs": [{"name": name} for name, value in inputs.items() if isinstance(value, list)],
        "widgets_values": [value for value in inputs.values() if not isinstance(value, list)],
    }
