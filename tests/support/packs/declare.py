"""Making ComfyUI nodes of plain functions. Each test pack gets a copy of this file."""

NODE_CLASS_MAPPINGS = {}


def declare(name, inputs, returns=(), *, optional=None, hidden=None, method=False, **attributes):
    def specs(kinds):
        return {name: kind if isinstance(kind, tuple) else (kind,) for name, kind in kinds.items()}

    def register(function):
        members = {
            "INPUT_TYPES": classmethod(
                lambda cls: {
                    "required": specs(inputs),
                    "optional": specs(optional or {}),
                    "hidden": hidden or {},
                }
            ),
            "RETURN_TYPES": returns,
            "FUNCTION": "run",
            "CATEGORY": "tests",
            "run": function if method else staticmethod(function),
            **attributes,
        }
        NODE_CLASS_MAPPINGS[name] = type(name, (), members)
        return function

    return register
