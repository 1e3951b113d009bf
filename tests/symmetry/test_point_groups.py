"""The group laws of D4h and its representations, and the projection onto equivariant weights."""

from itertools import product

import numpy as np
import pytest
import torch

from wilsonzoo.symmetry.point_groups import build_d4h
from wilsonzoo.symmetry.projector import EquivariantProjector
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation

D4H = build_d4h()


def get_irrep(channel):
    return SignedPermutationRepresentation.from_matrices(D4H, D4H.irreps[channel])


def test_irreps_follow_multiplication_table():
    indices = {element.tobytes(): index for index, element in enumerate(D4H.elements)}
    assert len(indices) == D4H.order == 16
    for g, h in product(range(D4H.order), repeat=2):
        gh = indices[(D4H.elements[g] @ D4H.elements[h]).tobytes()]
        assert D4H.reverses_paths[gh] == D4H.reverses_paths[g] ^ D4H.reverses_paths[h]
        for matrices in D4H.irreps.values():
            assert np.array_equal(matrices[g] @ matrices[h], matrices[gh])


def test_characters_are_orthonormal_and_complete():
    characters = np.array([np.trace(matrices, axis1=1, axis2=2) for matrices in D4H.irreps.values()])
    assert np.array_equal(characters @ characters.T, D4H.order * np.eye(10))
    assert (characters[:, 0] ** 2).sum() == D4H.order


@pytest.mark.parametrize("channel", D4H.irreps)
def test_projector_gives_group_average(channel):
    terms = get_irrep("Pi_u") * get_irrep("Pi_g") + get_irrep("Pi_u")
    weights = torch.randn(get_irrep(channel).dimension, 6, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros_like(weights)
    for output, first, second in zip(D4H.irreps[channel], D4H.irreps["Pi_u"], D4H.irreps["Pi_g"], strict=True):
        term_matrix = torch.block_diag(torch.tensor(np.kron(first, second)), torch.tensor(first)).float()
        expected += torch.tensor(output).float() @ weights @ term_matrix.T / D4H.order
    projector = EquivariantProjector(get_irrep(channel), terms)
    torch.testing.assert_close(projector(weights), expected)
    assert torch.equal(projector.allowed, expected.abs() > 1e-6)


def test_from_matrices_rejects_general_matrices():
    with pytest.raises(ValueError, match="signed permutation"):
        SignedPermutationRepresentation.from_matrices(D4H, np.ones((D4H.order, 2, 2)))
