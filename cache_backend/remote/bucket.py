"""Objects in S3 or in a shared folder, through obstore."""

import datetime
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np

from ..entries import Bytes
from .errors import cause_of

_SECOND = datetime.timedelta(seconds=1)


class Bucket:
    def __init__(self, url: str) -> None:
        """Loads the client, but does not touch the remote, which may hang."""
        from obstore.store import LocalStore

        parts = urlsplit(url)
        share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
        self._folder = url2pathname(share + parts.path) if parts.scheme == "file" else None
        self._open_folder = LocalStore
        self._opened = None if self._folder else _s3(url)

    @property
    def _objects(self) -> Any:
        if self._opened is None and self._folder is not None:
            os.stat(self._folder)  # should the share hang, let it be in a call that frees the GIL
            self._opened = self._open_folder(self._folder)
        return self._opened

    def get(self, name: str, most_bytes: int) -> Bytes | None:
        """None if it is absent, or larger than it may be."""
        from obstore.exceptions import NotFoundError

        objects = self._objects
        try:
            answer = objects.get(name)
        except (FileNotFoundError, NotFoundError) as error:
            if cause_of(error) == "no_bucket":
                raise
            return None
        return (
            np.frombuffer(answer.bytes(), np.uint8) if answer.meta["size"] <= most_bytes else None
        )

    def put(self, name: str, data: Bytes) -> None:
        """Readers see the old object or the new one, never a part."""
        self._objects.put(name, data.data, use_multipart=data.nbytes > 2**27, chunk_size=2**25)

    def pages(self, folder: str) -> Iterator[list[tuple[str, int, float]]]:
        """Each object's name, size and time of writing."""
        for page in self._objects.list(folder, chunk_size=1000):
            yield [(o["path"], o["size"], o["last_modified"].timestamp()) for o in page]

    def delete(self, names: Sequence[str]) -> None:
        self._objects.delete(names)


def _s3(url: str) -> Any:
    """botocore knows AWS's variables, files and profiles; obstore moves bytes faster."""
    import botocore.session
    from botocore.configprovider import ConfiguredEndpointProvider
    from obstore.store import S3Store

    session = botocore.session.get_session()
    # Asking the machine's metadata service stalls off EC2. A profile can still name it as a source.
    session.get_component("credential_provider").remove("iam-role")
    credentials = session.get_credentials()

    def current_credentials() -> Any:
        frozen, now = (
            credentials.get_frozen_credentials(),
            datetime.datetime.now(datetime.timezone.utc),
        )
        keys = {"access_key_id": frozen.access_key, "secret_access_key": frozen.secret_key}
        return {**keys, "token": frozen.token, "expires_at": now + 600 * _SECOND}

    endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3")
    config = {"endpoint": endpoint.provide(), "region": session.get_config_variable("region")}
    given: Any = {name: value for name, value in config.items() if value}
    given["skip_signature"] = credentials is None
    return S3Store.from_url(
        url,
        config=given,
        credential_provider=credentials and current_credentials,
        client_options={
            "allow_http": given.get("endpoint", "").startswith("http://"),
            "connect_timeout": 3 * _SECOND,
            "read_timeout": 30 * _SECOND,
            "timeout": 300 * _SECOND,
        },
        retry_config={"max_retries": 1, "retry_timeout": 5 * _SECOND},
    )
