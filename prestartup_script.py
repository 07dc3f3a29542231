"""ComfyUI runs this before it imports any pack, so that Encore can see what each one reads then."""

import importlib.util
import os
import sys

if "encore_startup" not in sys.modules:
    _path = os.path.join(os.path.dirname(__file__), "host", "patches", "startup.py")
    _spec = importlib.util.spec_from_file_location("encore_startup", _path)
    assert _spec is not None and _spec.loader is not None
    _module = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_module)
    sys.modules["encore_startup"] = _module.Startup()
