"""The exceptions and warnings that the command line reports in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

KEYWORD_REFERENCE = re.compile(r"`(?P<name>[a-z][a-z0-9_]*)=(?P<value>[^`]*)`")
"""How a message names a parameter: `t_max=`, or with a value `t0=1`. The command line prints it as the option."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line and names the cause; the command line exits with status 2."""

    @property
    def parameter(self) -> str | None:
        """The first keyword parameter that the message names, such as "wilson_beta", or None."""
        match = KEYWORD_REFERENCE.search(str(self))
        return match and match["name"]


class InvalidConfigurationsError(InputError):
    """Some configurations were refused, each on one line of the message. All others were measured."""


class SkippedConfigurationsWarning(UserWarning):
    """Some of the input files or fields do not enter the result."""


class DeviceError(RuntimeError):
    """A GPU failed to run a kernel, or gave wrong numbers. The command line exits with status 1."""


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix the message of an `InputError` that the block raises with `source`, such as a path."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
