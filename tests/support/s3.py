"""A real S3 server on loopback, and a proxy that delays or swallows what goes to it."""

import asyncio
import contextlib
import http.server
import json
import os
import shutil
import subprocess
import threading

import botocore.session
import pytest
from botocore.config import Config

from .comfy import free_port, wait_for

KEYS = {"writer": "writers-secret-key", "reader": "readers-secret-key"}
BUCKET = "farm"


def environ(port, user="writer"):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": KEYS.get(user, "strangers-secret-key"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class SeaweedFS:
    def __init__(self, folder):
        if shutil.which("weed") is None:
            pytest.skip("NO SEAWEEDFS (weed) ON THE PATH, SO S3 WAS NOT TESTED; conda-forge has it")
        self.folder = folder
        self.ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.port = self.ports["s3.port"]
        rights = {"writer": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": name, "secretKey": key}],
                "actions": rights[name],
            }
            for name, key in KEYS.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        config = Config(retries={"max_attempts": 0}, read_timeout=3)
        self.client = botocore.session.get_session().create_client(
            "s3",
            "us-east-1",
            None,
            True,
            None,
            f"http://127.0.0.1:{self.port}",
            "writer",
            KEYS["writer"],
            config=config,
        )

    def __enter__(self):
        flags = {
            **self.ports,
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.port.iceberg": 0,
            "s3.config": self.folder / "s3.json",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 40,
            "volume.minFreeSpace": 0,
            "master.electionTimeout": "1s",
            "volume.preStopSeconds": 0,
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        with open(self.folder / "log.txt", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)
        try:
            wait_for(self._is_ready, 120)
        except AssertionError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        """A new SeaweedFS takes one write, then stalls the next ones while it adds volumes."""
        with contextlib.suppress(Exception):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            for _ in range(5):
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=os.urandom(100_000))
            return True


class Proxy:
    """Each request reaches the server `delay` seconds late, or with `hang` never."""

    def __init__(self, target, delay=0.0):
        self.target, self.delay, self.hang = target, delay, False
        self.port, self.requests = free_port(), []

    def __enter__(self):
        ready = threading.Event()

        async def serve():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            server = await asyncio.start_server(self._connect, "127.0.0.1", self.port)
            ready.set()
            await self._stop.wait()
            server.close()

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),))
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _connect(self, reader, writer):
        async def pipe(source, sink, outward):
            try:
                while data := await source.read(2**20):
                    if outward and data.startswith((b"GET /", b"PUT /")):
                        self.requests.append(data.split(b" HTTP/")[0].decode())
                        await asyncio.sleep(3600 if self.hang else self.delay)
                    sink.write(data)
                    await sink.drain()
            finally:
                sink.close()

        with contextlib.suppress(OSError, asyncio.CancelledError):
            back, forth = await asyncio.open_connection("127.0.0.1", self.target)
            await asyncio.gather(pipe(reader, forth, True), pipe(back, writer, False))


@contextlib.contextmanager
def refusing(status, code):
    """The port of a server that answers every request with this error, in the form S3 gives it."""
    body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
