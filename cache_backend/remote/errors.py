"""Why the remote failed, as one of a few fixed phrases. The client's own may quote secrets."""

import multiprocessing
import re

from ..entries import StoreError

CAUSES = {
    "no_client": "it needs `pip install obstore botocore`",
    "bad_profile": "the AWS profile or credentials cannot be read",
    "unreachable": "it cannot be reached",
    "slow": "it is too slow to answer",
    "wrong_region": "the bucket is in another region; set AWS_DEFAULT_REGION to the bucket's",
    "no_bucket": "there is no bucket of that name",
    "refused": "it refuses these credentials",
    "refuses_writes": "it refuses writes",
    "expired": "the session token has expired, or is not valid",
    "wrong_clock": "this computer's clock is too far from the server's",
    "bad_request": "it rejects the request (HTTP 400); check the bucket's name and the endpoint",
    "throttled": "it is overloaded or down, and asks for fewer requests (HTTP 503 or 429)",
    "server_error": "it has a fault of its own (HTTP 5xx)",
}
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
    """Its message is one of CAUSES."""


def code_of(phrase: str | None) -> str | None:
    return next((code for code, known in CAUSES.items() if known == phrase), None)


def translate(error: Exception) -> RemoteError:
    return error if isinstance(error, RemoteError) else RemoteError(CAUSES[cause_of(error)])


def cause_of(error: Exception) -> str:
    if isinstance(error, ImportError):
        return "no_client"
    if isinstance(error, multiprocessing.TimeoutError):
        return "slow"
    if type(error).__module__.startswith("botocore"):
        return "bad_profile"
    text = f"{type(error).__name__}: {error}"
    return next((code for code, sign in _SIGNS.items() if re.search(sign, text)), "unreachable")
