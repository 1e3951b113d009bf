import pytest

import wilsonzoo

CHAIN = {"group": "su3", "dims": (4, 4, 4, 4), "beta": 5.8, "thermalisation": 30, "separation": 2}


@pytest.fixture(scope="session")
def generate_files(tmp_path_factory):
    """Return a function that generates a 4⁴ chain and returns its paths. Copy the files before changing them."""

    def generate_chain(count, **spec):
        return wilsonzoo.generate(wilsonzoo.ChainSpec(**CHAIN | spec), count, tmp_path_factory.mktemp("chain"))

    return generate_chain


@pytest.fixture(scope="session")
def replicas(generate_files):
    """Two independent chains of eight files each."""
    return [generate_files(8, seed=seed) for seed in (21, 22)]
