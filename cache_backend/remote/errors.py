"""Why the remote failed, as one of a few fixed phrases. The client's own may quote secrets."""

import multiprocessing
import re

from ..entries import Phrase, StoreError

# The client gives a status and S3's error code only inside its message. The first match counts.
_SIGNS = {
    "wrong_region": "redirect without LOCATION|status code: 30[17]"
    "|<Code>(AuthorizationHeaderMalformed|IllegalLocationConstraintException|InvalidRegion)<",
    "no_bucket": "<Code>NoSuchBucket<",
    "expired": "<Code>(ExpiredToken|InvalidToken|TokenRefreshRequired)<",
    "wrong_clock": "<Code>RequestTimeTooSkewed<",
    "refused": "status code: 40[13]|^(Permission|Unauthenticated)",
    "bad_request": "status code: 400",
    "throttled": "status code: (503|429)",
    "server_error": "status code: 5",
}


class RemoteError(StoreError):
    def __init__(self, cause: str) -> None:
        super().__init__(Phrase(f"remote.{cause}"))
        self.cause = cause


def translate(error: Exception) -> RemoteError:
    return error if isinstance(error, RemoteError) else RemoteError(cause_of(error))


def cause_of(error: Exception) -> str:
    if isinstance(error, ImportError):
        return "no_client"
    if isinstance(error, multiprocessing.TimeoutError):
        return "slow"
    if type(error).__module__.startswith("botocore"):
        return "bad_profile"
    text = f"{type(error).__name__}: {error}"
    return next((code for code, sign in _SIGNS.items() if re.search(sign, text)), "unreachable")
