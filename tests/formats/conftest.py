from functools import partial

import pytest

from wilsonzoo import InputError, read_gauge
from wilsonzoo.formats import read_file


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("formats") / "cfg"


def read_content(reader, path, content, **options):
    """Write `content` to `path` and call `reader`. Assert that any error is one short line that starts with `path`."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    try:
        return reader(path, **options)
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
        assert str(error).isprintable()
        assert len(str(error)) < len(str(path)) + 400
        raise


@pytest.fixture(scope="module")
def read_raw(path):
    """Return a function that calls `read_file` on bytes."""
    return partial(read_content, read_file, path)


@pytest.fixture(scope="module")
def read_field(path):
    """Return a function that calls `read_gauge` on bytes, which also validates the links."""
    return partial(read_content, read_gauge, path)
