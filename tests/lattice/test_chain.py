"""The Markov chain against values from other codes (MILC, GLU and yang-mills), and its reproducibility."""

from itertools import islice

import pytest
import torch
from helpers import build_ape_model, compute_mean_and_error
from reference.wilson_loops import SU2_LOOPS, SU3_LOOPS

from wilsonzoo import ChainSpec, MarkovChain


def create_chain(group, dims, beta, **sampling):
    return MarkovChain(ChainSpec(group=group, dims=dims, beta=beta, **{"seed": 1, "separation": 1, **sampling}))


def assert_means_agree(samples, references):
    mean, error = compute_mean_and_error(samples)
    value, uncertainty = torch.tensor(references, dtype=torch.float64).T
    assert (error < 10 * uncertainty).all()
    assert ((mean - value).abs() < 3 * error.hypot(uncertainty)).all()


@pytest.mark.parametrize(
    ("group", "dims", "beta", "count", "reference"),
    [
        ("su3", (8, 8, 8, 8), 5.7, 600, (0.54924, 12e-5)),
        ("su3", (9, 7, 9, 11), 5.7, 400, (0.54924, 12e-5)),
        ("su2", (8, 8, 8), 3.75, 2000, (0.706937, 26e-6)),
    ],
)
def test_plaquette_matches_reference_codes(group, dims, beta, count, reference):
    assert_means_agree([[field.plaquette] for field in islice(create_chain(group, dims, beta), count)], [reference])


@pytest.mark.parametrize(
    ("group", "dims", "beta", "count", "loops"),
    [
        ("su2", (16, 16, 16), 3.75, 400, SU2_LOOPS),
        ("su2", (15, 17, 19), 3.75, 400, SU2_LOOPS),
        ("su3", (13, 13, 15, 15), 6.0, 100, SU3_LOOPS),
    ],
)
def test_wilson_loops_match_reference_codes(group, dims, beta, count, loops):
    straight = build_ape_model([0])
    correlators = (
        straight.correlators(field, range(1, 5), 4)
        for field in islice(create_chain(group, dims, beta, thermalisation=60), count)
    )
    assert_means_agree([[C[r][t, 0, 0].item() for r, t in loops] for C in correlators], list(loops.values()))


@pytest.mark.parametrize(("group", "expected_plaquette"), [("su2", 0.2 / 4), ("su3", 0.2 / 18 + 0.2**2 / 216)])
def test_plaquette_matches_strong_coupling_expansion(group, expected_plaquette):
    fields = islice(create_chain(group, (6, 6, 6, 6), 0.2, thermalisation=5, overrelaxation=0), 400)
    assert_means_agree([[field.plaquette] for field in fields], [(expected_plaquette, 1e-4)])


@pytest.mark.parametrize(
    ("group", "dims"), [("su3", (12, 12, 10, 12)), ("su3", (11, 13, 12, 13)), ("su2", (31, 32, 33))]
)
def test_chain_is_independent_of_thread_count(group, dims, threads):
    fields = []
    for thread_count in (1, 2, 3):
        threads(thread_count)
        fields.append(next(create_chain(group, dims, 5.0, thermalisation=1)))
    assert all(torch.equal(field.links, fields[0].links) and field.averages == fields[0].averages for field in fields)


def test_chain_restarts_from_configuration():
    original_chain = create_chain("su3", (3, 4, 4, 5), 5.8, thermalisation=3, separation=2)
    first = next(original_chain)
    second = next(original_chain)
    assert torch.equal(next(MarkovChain(original_chain.spec, first.links, drawn=1)).links, second.links)


def test_different_seeds_and_couplings_give_independent_chains():
    links = [
        next(create_chain("su2", (8, 8, 8), beta, seed=seed, thermalisation=0)).links
        for beta, seed in ((3.75, 1), (3.75, 2), (3.7501, 1))
    ]
    assert all((other_links - links[0]).abs().mean() > 0.1 for other_links in links[1:])
