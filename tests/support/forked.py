"""A server that restarts in a second or two, for tests that restart it many times."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

import psutil

from .comfy import Server, find_host, host_python


class _Child(psutil.Process):
    """What `Server` uses of a subprocess, for one that is not its own."""

    def poll(self):
        return None if self.is_running() else 0

    def wait(self, timeout=None):
        try:
            return super().wait(timeout)
        except psutil.TimeoutExpired:
            raise subprocess.TimeoutExpired("the host", timeout) from None

    def send_signal(self, number):
        with contextlib.suppress(psutil.NoSuchProcess):
            super().send_signal(number)

    def kill(self):
        self.send_signal(9)


class _ForkedServer(Server):
    _parent = _arguments = None

    def __exit__(self, *_):
        self.stop()
        self._end_parent()

    def launch(self, arguments, environ):
        if arguments != self._arguments:
            self._end_parent()
            ours, theirs = socket.socketpair()
            script = Path(__file__).with_name("forking_host.py")
            with ours, theirs, open(self.base / "log.txt", "ab") as log:
                streams = {"stdin": theirs, "stdout": log, "stderr": log}
                command = [host_python(), script, *arguments]
                self._parent = subprocess.Popen(command, cwd=find_host(), env=environ, **streams)
                self._line, self._arguments = ours.makefile("rw"), arguments
        (self.base / "log.txt").write_bytes(b"")
        print(json.dumps(environ), file=self._line, flush=True)
        return _Child(int(self._line.readline() or self.log))

    def _end_parent(self):
        if self._parent is not None:
            self._line.close()
            self._parent.kill()
            self._parent.wait()
            self._parent = self._arguments = None


ForkedServer = _ForkedServer if hasattr(os, "fork") else Server
