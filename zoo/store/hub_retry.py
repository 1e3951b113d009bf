"""Retry rate-limited Hub requests after the delay that the server asks for, up to a bound.

huggingface_hub retries only some requests, and sleeps for any delay that the server names. A response hook raises
before it can, so that all of wilsonzoo's requests follow one policy.
"""

import math
import time
import warnings
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING

from huggingface_hub import errors, get_session
from huggingface_hub.utils import hf_raise_for_status, parse_ratelimit_headers  # type: ignore[attr-defined]

from wilsonzoo.cards.render import HUB_LIBRARY_NAME
from wilsonzoo.store.hub_errors import find_root_cause

if TYPE_CHECKING:
    from httpx2 import Response

MAX_RETRIES = 5
MAX_TOTAL_DELAY_SECONDS = 360
"""The limit on the sum of the delays in one call. The Hub's rate-limit window is 300 seconds."""


def call_with_retry[Result](request: Callable[[], Result]) -> Result:
    """Return the result of `request`, which must send `HUB_LIBRARY_NAME` as its user agent and be safe to repeat."""
    total_delay = 0
    for retry_count in range(MAX_RETRIES + 1):
        hooks = get_session().event_hooks["response"]
        if _raise_if_rate_limited not in hooks:
            hooks.append(_raise_if_rate_limited)
        try:
            return request()
        except (OSError, RuntimeError, ValueError) as error:
            cause = find_root_cause(error)
            if not (isinstance(cause, errors.HfHubHTTPError) and _is_rate_limited(cause.response)):
                raise
            response = cause.response
        delay = _parse_retry_delay(response, default=2**retry_count)
        total_delay += delay
        reason = f"the Hub limits the request rate ({response.status_code} {response.reason_phrase})"
        if retry_count == MAX_RETRIES or total_delay > MAX_TOTAL_DELAY_SECONDS:
            break
        warnings.warn(f"{reason}: retry {retry_count + 1} of {MAX_RETRIES} in {delay} s", stacklevel=2)
        time.sleep(delay)
    raise ConnectionError(f"{reason}: try again in {delay} s")


def _is_rate_limited(response: "Response") -> bool:
    return response.status_code == 429 or (response.is_server_error and "Retry-After" in response.headers)


def _raise_if_rate_limited(response: "Response") -> None:
    """Raise only for wilsonzoo's user agent, since the session is shared with the calling program."""
    if response.request.headers.get("User-Agent", "").startswith(f"{HUB_LIBRARY_NAME}/") and _is_rate_limited(response):
        hf_raise_for_status(response)


def _parse_retry_delay(response: "Response", default: int) -> int:
    """Return the seconds from the RateLimit header, or from Retry-After as a number or an HTTP date."""
    if (rate_limit := parse_ratelimit_headers(response.headers)) and rate_limit.remaining == 0:
        return rate_limit.reset_in_seconds + 1  # The header is rounded to whole seconds.
    retry_after = response.headers.get("Retry-After", "").strip()
    if retry_after.isdecimal():
        return int(retry_after)
    if date := parsedate_tz(retry_after):
        return max(0, math.ceil(mktime_tz(date) - time.time()))
    return default
