"""The real ComfyUI, started as a server with Encore in its custom_nodes."""

import contextlib
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import websocket
from PIL import Image

from .material import ROOT

STARTER = "encore-starter-x2.safetensors"
NO_HOST = "NO COMFYUI FOUND, SO NOTHING WAS TESTED ON THE REAL HOST: set COMFYUI_PATH"
_PORTS_GIVEN = set()


def find_host():
    places = (os.environ.get("COMFYUI_PATH"), ROOT.parents[1], Path.home() / "comfy" / "ComfyUI")
    return next((Path(p) for p in places if p and Path(p, "comfyui_version.py").exists()), None)


def host_python():
    candidates = (find_host() / ".venv" / name for name in ("bin/python", "Scripts/python.exe"))
    return str(next((path for path in candidates if path.exists()), sys.executable))


def has_providers():
    """Hosts with the provider API also have what the workflow cache needs of the executor."""
    return (find_host() / "comfy_execution" / "cache_provider.py").exists()


def free_port():
    """Never the same twice: its taker may not have bound it yet, or may be restarting."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if port in _PORTS_GIVEN:
        return free_port()
    _PORTS_GIVEN.add(port)
    return port


def node(class_type, /, **inputs):
    return {"class_type": class_type, "inputs": inputs}


@dataclass
class Run:
    id: str
    status: str = ""
    error: str = ""
    seconds: float = 0
    executed: dict = field(default_factory=dict)  # node id: seconds
    outputs: dict = field(default_factory=dict)
    lines: dict = field(default_factory=dict)
    line_seconds: dict = field(default_factory=dict)  # from the node's start to its line
    progress: list = field(default_factory=list)


class Server:
    def __init__(self, base, *flags, encore="Encore v1.0 ü", environ=None):
        self.base, self.flags, self.environ = base, list(flags), dict(environ or {})
        self.process = self.socket = None
        self.port = free_port()
        self.client = uuid.uuid4().hex
        self.store = base / "user" / "__cache" / "encore"
        for folder in ("custom_nodes", "input", "models/upscale_models"):
            (base / folder).mkdir(parents=True, exist_ok=True)
        self.add_pack("probes")
        self.pack = encore and self.install(ROOT, encore)

    def install(self, source, name):
        skipped = shutil.ignore_patterns(".*", "tests", "build", "demo", "*.egg-info")
        target = self.base / "custom_nodes" / name
        return target if target.exists() else shutil.copytree(source, target, ignore=skipped)

    def add_pack(self, name, folder=None):
        packs = Path(__file__).with_name("packs")
        target = self.install(packs / name, folder or name)
        shutil.copy(packs / "declare.py", target)
        return target

    def reasons(self):
        """The last run's record by node, once its writes have ended."""

        def settled():
            nodes = self.json("/encore/runs?limit=1")["runs"][0]["nodes"]
            return "being stored" not in str(nodes) and {node["id"]: node for node in nodes}

        return wait_for(settled)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        port = self.port
        self.url = f"http://127.0.0.1:{port}"
        arguments = [
            *("--cpu", "--listen", "127.0.0.1", "--port", str(port)),
            *("--base-directory", str(self.base), "--disable-api-nodes"),
            *("--database-url", f"sqlite:///{self.base / 'comfy.db'}", *self.flags),
        ]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ENCORE_")}
        environ = {**inherited, "ENCORE_MIN_FREE": "0", "PYTHONUNBUFFERED": "1", **self.environ}
        # A shell's background jobs ignore Ctrl+C, and the server would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.process = self.launch(arguments, environ)
        try:
            wait_for(lambda: self.process.poll() is not None or "To see the GUI" in self.log, 180)
        except BaseException:
            self.process.kill()
            raise
        assert self.process.poll() is None, self.log
        self.socket = websocket.create_connection(
            f"ws://127.0.0.1:{port}/ws?clientId={self.client}", timeout=1800
        )
        return self

    def launch(self, arguments, environ):
        command = [host_python(), "main.py", *arguments]
        with open(self.base / "log.txt", "wb") as log:
            return subprocess.Popen(command, cwd=find_host(), env=environ, stdout=log, stderr=log)

    def stop(self, *, kill=False):
        if self.process is not None:
            self.socket and self.socket.close()
            try:
                self.process.kill() if kill else self._interrupt()
                self.process.wait(30)
            finally:
                self.process.kill()
                self.process = None

    def _interrupt(self):
        """Ctrl+C, again if need be: Python drops one that arrives in a finaliser."""
        for _ in range(10):
            if "Stopped server" not in self.log:
                self.process.terminate() if os.name == "nt" else self.process.send_signal(2)
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.process.wait(3)
        return None

    def restart(self, *flags):
        self.stop()
        self.flags = list(flags) or self.flags
        return self.start()

    @property
    def log(self):
        return (self.base / "log.txt").read_text("utf-8", "replace")

    def request(self, path, body=None, headers=None, method=None):
        """The status and the bytes of the answer."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            answer = urllib.request.urlopen(
                urllib.request.Request(self.url + path, data, headers, method=method)
            )
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read()

    def json(self, path, body=None):
        status, text = self.request(path, body)
        assert status < 300, (status, text)
        return json.loads(text or "null")

    def add_image(self, name, pixels):
        Image.fromarray(pixels).save(self.base / "input" / name, compress_level=1)

    def add_model(self, path, name=None):
        shutil.copyfile(path, self.base / "models" / "upscale_models" / (name or path.name))
        return name or path.name

    def forget(self):
        """Empty the host's own cache, as its "free memory" button does."""
        self.json("/free", {"free_memory": True})
        self.run({"1": node("ProbeShow", value=uuid.uuid4().hex)})

    def run(self, prompt, *, lines=(), expect="success", on_event=None, **request):
        """Queue a prompt and follow it, until it has ended and these nodes have said their line."""
        started = time.perf_counter()
        queued = self.json("/prompt", {"prompt": prompt, "client_id": self.client, **request})
        assert not queued["node_errors"], queued
        run, current, since, over = Run(queued["prompt_id"]), None, 0, False
        starts = {}
        while not over or (run.status == "success" and not set(lines) <= set(run.lines)):
            self.socket.settimeout(60 if over else 1800)
            message, now = self.socket.recv(), time.perf_counter()
            if isinstance(message, bytes):
                kind, length = struct.unpack(">II", message[:8])
                if kind == 3:
                    name = message[8 : 8 + length].decode()
                    run.lines[name] = message[8 + length :].decode()
                    run.line_seconds[name] = now - starts.get(name, now)
                continue
            kind, data = (json.loads(message)[part] for part in ("type", "data"))
            if data.get("prompt_id") != run.id:
                continue
            on_event and on_event(kind, data)
            if kind.startswith("execut") and current is not None and kind != "executed":
                run.executed[current] = run.executed.get(current, 0) + now - since
                current = None
            if kind == "executing":
                current, since, over = data["node"], now, data["node"] is None
                starts[current] = now
            elif kind == "progress":
                run.progress.append((data["value"], data["max"]))
            elif kind in ("execution_success", "execution_error", "execution_interrupted"):
                run.status, run.seconds = kind.removeprefix("execution_"), now - started
                run.error = data.get("exception_message", "").strip()
        assert expect in (None, run.status), f"{run.error}\n{self.log[-3000:]}"
        run.outputs = self.json(f"/history/{run.id}")[run.id]["outputs"]
        return run

    def command(self, *arguments):
        """The `encore` command, run from the pack's folder with the host's Python."""
        done = subprocess.run(
            [host_python(), self.pack, *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def upscale_graph(image="photo.png", model=STARTER, upscaler="EncoreUpscale", **options):
    return {
        "image": node("LoadImage", image=image),
        "model": node("UpscaleModelLoader", model_name=model),
        "up": node(upscaler, upscale_model=["model", 0], image=["image", 0], **options),
        "out": node("ProbeShow", value=["up", 0]),
    }


def shown(run, name="out"):
    return run.outputs[name]["text"][0]
