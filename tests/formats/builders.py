"""Reference encoders of the gauge file formats. They share no code with the readers."""

import hashlib
import io
import struct
import zlib

import numpy as np
import pytest


def generate_random_links(dims=(2, 3, 4, 5), nc=3, dtype=np.complex128, seed=0, spread=None, gauge=True):
    """Return random links: Haar-distributed, or within `spread` of the identity and, if `gauge`, gauge-transformed."""
    rng = np.random.default_rng(seed)
    dimension_count = len(dims)
    shape = (*dims[::-1], dimension_count, nc, nc)
    noise = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    U, R = np.linalg.qr(noise if spread is None else np.eye(nc) + spread * noise)
    U *= np.sign(np.diagonal(R, axis1=-2, axis2=-1))[..., None, :]
    U[..., -1, :] /= np.linalg.det(U)[..., None]
    if spread is not None and gauge:
        U = apply_gauge_transformation(U, generate_random_links(dims, nc, seed=seed + 1)[..., 0, :, :])
    return U.astype(dtype)


def apply_gauge_transformation(U, g):
    dimension_count = U.ndim - 3
    return np.stack(
        [g @ U[..., mu, :, :] @ np.roll(g, -1, dimension_count - 1 - mu).conj().mT for mu in range(dimension_count)], -3
    )


def get_dims(links):
    return list(links.shape[:-3][::-1])


def compute_plaquettes(links):
    """Return the spatial and the temporal plaquette of `links`."""
    U = np.moveaxis(links.astype(np.complex128), -3, 0)
    dimension_count = len(U)
    nc = U.shape[-1]

    def compute_plane_plaquette(mu, nu):
        forward = U[mu] @ np.roll(U[nu], -1, dimension_count - 1 - mu)
        backward = U[nu] @ np.roll(U[mu], -1, dimension_count - 1 - nu)
        return np.vdot(backward, forward).real * nc / forward.size

    spatial = [compute_plane_plaquette(mu, nu) for mu in range(dimension_count - 1) for nu in range(mu)]
    return np.mean(spatial), np.mean(
        [compute_plane_plaquette(mu, dimension_count - 1) for mu in range(dimension_count - 1)]
    )


def compute_plaquette(links):
    spatial, temporal = compute_plaquettes(links)
    return spatial + (temporal - spatial) * 2 / (links.ndim - 3)


def encode_rows(links, rows=None, byte_order=">"):
    return links[..., :rows, :].astype(links.dtype.newbyteorder(byte_order)).tobytes()


def unpack_words(payload, byte_order):
    return struct.unpack(f"{byte_order}{len(payload) // 4}I", payload)


def compute_rotated_xor(values, period):
    total = 0
    for i, value in enumerate(values):
        total ^= (value << i % period | value >> 32 - i % period) & 0xFFFFFFFF
    return total


def encode_nersc(links, reduced=False, byte_order=">", **overrides):
    """Return a NERSC file, without the last row if `reduced`. An override of None omits the header key."""
    nc = links.shape[-1]
    payload = encode_rows(links, nc - 1 if reduced else nc, byte_order)
    keys = {
        "DATATYPE": f"{links.ndim - 3}D_SU{nc}_GAUGE" + ("" if reduced else f"_{nc}x{nc}"),
        **{f"DIMENSION_{mu}": extent for mu, extent in enumerate(get_dims(links), 1)},
        "CHECKSUM": f"{sum(unpack_words(payload, byte_order)) % 2**32:x}",
        "FLOATING_POINT": f"IEEE{4 * links.itemsize}{'BIG' if byte_order == '>' else 'LITTLE'}",
        **overrides,
    }
    lines = "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)
    return f"BEGIN_HEADER\n{lines}END_HEADER\n".encode() + payload


def encode_xml(**elements):
    inner = "".join(f"<{name}> {value} </{name}>" for name, value in elements.items() if value is not None)
    return f'\n<?xml version="1.0"?><root>{inner}</Root>\0'.encode()


def build_ildg_records(links, reduced=False, **overrides):
    nc = links.shape[-1]
    dims = get_dims(links)
    payload = encode_rows(links, nc - 1 if reduced else nc)
    step = len(payload) // np.prod(dims)
    crcs = [zlib.crc32(payload[start : start + step]) for start in range(0, len(payload), step)]
    elements = {"field": f"su{nc}gauge", "rows": nc - 1 if reduced else None, "precision": 4 * links.itemsize}
    elements |= zip(["lx", "ly", "lz", "lt"] if len(dims) == 4 else ["lx", "ly", "lt"], dims, strict=True)
    return {
        "ildg-format": encode_xml(**elements | overrides),
        "ildg-binary-data": payload,
        "scidac-checksum": encode_xml(
            suma=f"{compute_rotated_xor(crcs, 29):x}", sumb=f"{compute_rotated_xor(crcs, 31):x}"
        ),
    }


def build_scidac_records(links, volfmt=0):
    _, payload, checksum = build_ildg_records(links).values()
    return {
        "scidac-private-file-xml": encode_xml(dims=" ".join(map(str, get_dims(links))), volfmt=volfmt),
        "scidac-private-record-xml": encode_xml(precision="F" if links.itemsize == 8 else "D", colors=links.shape[-1]),
        "scidac-binary-data": payload,
        "scidac-checksum": checksum,
    }


def encode_lime(records):
    return b"".join(
        struct.pack(">IHHQ128s", 0x456789AB, 1, 0, len(data), record_type.encode()) + data + bytes(-len(data) % 8)
        for record_type, data in records.items()
        if data is not None
    )


def encode_milc(links, byte_order=">", sites=(), sums=None):
    payload = encode_rows(links.reshape(-1, 4, 3, 3)[list(sites) or ...], byte_order=byte_order)
    sums = sums or [compute_rotated_xor(unpack_words(payload, byte_order), period) for period in (29, 31)]
    layout = f"{byte_order}5i64si{len(sites)}i2I"
    return struct.pack(layout, 20103, *get_dims(links), b"a date", 1 if len(sites) else 0, *sites, *sums) + payload


def move_time_first(links):
    """Return `links` as `[t, x, y, (z,) mu, row, col]` with mu = t, x, y, (z)."""
    dimension_count = links.ndim - 3
    return np.roll(links, 1, dimension_count).transpose(
        0, *range(dimension_count - 1, 0, -1), dimension_count, dimension_count + 1, dimension_count + 2
    )


def compute_pauli_components(U):
    """Return c with U = c0 + i (c1 σ1 + c2 σ2 + c3 σ3)."""
    basis = [np.eye(2), *(1j * np.array(sigma) for sigma in ([[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]))]
    return np.einsum("...ij,kij->...k", U, np.conj(basis)).real / 2


def encode_openqcd(links, plaquette=None):
    U = move_time_first(links)
    pairs = [part for mu in range(4) for part in (U[..., mu, :, :], np.roll(U[..., mu, :, :], 1, mu))]
    is_odd = np.indices(U.shape[:4]).sum(0) % 2 == 1
    header = struct.pack("<4id", *U.shape[:4], 3 * (compute_plaquette(links) if plaquette is None else plaquette))
    return header + np.stack([part[is_odd] for part in pairs], 1).astype("<c16").tobytes()


def encode_hirep(links, plaquette=None, quaternions=False):
    U = move_time_first(links)
    dimension_count = links.ndim - 3
    payload = (compute_pauli_components(U) * [1, 1, -1, 1]).astype(">f8") if quaternions else U.astype(">c16")
    header = struct.pack(
        f">{dimension_count + 1}id",
        U.shape[-1],
        *U.shape[:dimension_count],
        compute_plaquette(links) if plaquette is None else plaquette,
    )
    return header + payload.tobytes()


def encode_yang_mills(links):
    dimension_count = links.ndim - 3
    U = np.moveaxis(np.roll(links, 1, dimension_count), 0, dimension_count - 1)
    payload = (compute_pauli_components(U).astype(">f8") if U.shape[-1] == 2 else U.astype(">c16")).tobytes()
    numbers = dimension_count, *move_time_first(links).shape[:dimension_count], 1000, hashlib.md5(payload).hexdigest()
    return " ".join(map(str, numbers)).encode() + b"\n" + payload


def encode_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def encode_hdf5(datasets, attributes=None, libver=None, **options):
    """Return an HDF5 file of `datasets`. `attributes` maps the name of an HDF5 group to its attributes."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(stream := io.BytesIO(), "w", libver=libver) as file:
        for name, array in datasets.items():
            file.create_dataset(name, data=array, **options)
        for name, values in (attributes or {}).items():
            file[name].attrs.update(values)
    return stream.getvalue()


def encode_pyquda(links, **options):
    datasets = {f"0/{name}": links[..., mu, :, :] for mu, name in enumerate("XYZT")}
    return encode_hdf5(datasets, {"0": {"Lattice": " ".join(map(str, get_dims(links)))}}, **options)
