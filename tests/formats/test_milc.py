import struct

import numpy as np
import pytest
from formats.builders import encode_milc, generate_random_links

from wilsonzoo.errors import InputError

LINKS = generate_random_links((5, 6, 7, 9), dtype=np.complex64)
SMALL_LINKS = generate_random_links((1, 1, 1, 2), dtype=np.complex64)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("sites", [(), np.random.default_rng(0).permutation(5 * 6 * 7 * 9)], ids=["natural", "listed"])
def test_read_accepts_every_variant(read_raw, byte_order, sites):
    file = read_raw(encode_milc(LINKS, byte_order, sites))
    assert (file.format, file.checksum, file.plaquette, file.links.dtype) == ("MILC", "MILC", None, np.complex64)
    assert file.links.flags.c_contiguous and file.links.flags.writeable
    assert np.array_equal(file.links, LINKS)


def test_read_ignores_zero_checksums(read_raw):
    assert read_raw(encode_milc(SMALL_LINKS, sums=(0, 0))).checksum is None


def test_read_rejects_duplicate_in_site_list(read_raw):
    with pytest.raises(InputError, match="not a permutation"):
        read_raw(encode_milc(SMALL_LINKS, sites=(1, 1)))


@pytest.mark.parametrize("sites", [(), (1, 0)])
@pytest.mark.parametrize(
    ("extent", "cause"), [(0, "invalid extents"), (-1, "invalid extents"), (2**31 - 1, "truncated")]
)
def test_read_rejects_invalid_extents(read_raw, sites, extent, cause):
    content = encode_milc(SMALL_LINKS, sites=sites)
    with pytest.raises(InputError, match=cause):
        read_raw(content[:4] + struct.pack(">2i", extent, extent) + content[12:])
