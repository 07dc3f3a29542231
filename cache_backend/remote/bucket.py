"""Objects in S3 or in a shared folder, through obstore."""

import datetime
import multiprocessing
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np

from ..entries import Bytes, StoreError

_SECOND = datetime.timedelta(seconds=1)


class RemoteError(StoreError):
    """Its message is one of a few fixed phrases: the client's own may quote a request's secrets."""


class RefusedError(RemoteError):
    pass


def translate(error: Exception) -> RemoteError:
    if isinstance(error, RemoteError):
        return error
    if isinstance(error, ImportError):
        return RemoteError("it needs `pip install obstore botocore`")
    if isinstance(error, multiprocessing.TimeoutError):
        return RemoteError("it is too slow to answer")
    kind = type(error).__name__
    if "Permission" in kind or "Unauthenticated" in kind or "403 Forbidden" in str(error):
        return RefusedError("it refuses these credentials")
    if type(error).__module__.startswith("botocore"):
        return RemoteError("the AWS profile or credentials cannot be read")
    return RemoteError("it cannot be reached")


class Bucket:
    def __init__(self, url: str) -> None:
        from obstore.store import LocalStore

        parts = urlsplit(url)
        if parts.scheme == "file":
            share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
            self._objects: Any = LocalStore(url2pathname(share + parts.path))
        else:
            self._objects = _s3(url)

    def get(self, name: str, most_bytes: int) -> Bytes | None:
        """None if it is absent, or larger than it may be."""
        from obstore.exceptions import NotFoundError

        try:
            answer = self._objects.get(name)
        except (FileNotFoundError, NotFoundError):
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
