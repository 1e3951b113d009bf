"""Infinite iterators over training configurations, whose state can be saved in a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.analysis.isotropy import check_isotropic_action
from wilsonzoo.ensembles.configuration import Configuration, EnsembleOptions, check_fields_equal
from wilsonzoo.ensembles.homogeneity import check_homogeneous
from wilsonzoo.ensembles.index import build_index
from wilsonzoo.ensembles.loader import Rejected
from wilsonzoo.ensembles.reader import read_gauge
from wilsonzoo.ensembles.sampling import open_ensemble
from wilsonzoo.errors import InputError
from wilsonzoo.lattice.chain import MarkovChain
from wilsonzoo.lattice.chain_limits import check_chain_memory
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.base import Signature
from wilsonzoo.schemas.chain import ChainSpec
from wilsonzoo.schemas.recipe import Recipe


class ConfigurationSource(Protocol):
    """An infinite iterator over configurations. `fingerprints` and `signatures` identify its files, if any."""

    wilson_beta: float | None
    fingerprints: tuple[str, ...]
    signatures: tuple[Signature, ...]

    def __iter__(self) -> "ConfigurationSource": ...
    def __next__(self) -> GaugeField: ...
    def get_state(self) -> dict[str, Tensor]: ...
    def restore_state(self, state: dict[str, Tensor]) -> None: ...


class ChainSource:
    """Draws from a Markov chain. No configuration is repeated, so a network cannot overfit its noise."""

    wilson_beta: float | None
    fingerprints: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()

    def __init__(self, spec: ChainSpec, device: torch.device) -> None:
        self._chain = MarkovChain(spec, device=device)
        self._device = device
        self.wilson_beta = spec.wilson_beta

    def __iter__(self) -> ConfigurationSource:
        return self

    def __next__(self) -> GaugeField:
        return next(self._chain)

    def get_state(self) -> dict[str, Tensor]:
        return {"drawn": torch.tensor(self._chain.drawn), "links": self._chain.links()}

    def restore_state(self, state: dict[str, Tensor]) -> None:
        self._chain = MarkovChain(self._chain.spec, state["links"], int(state["drawn"]), device=self._device)


class MixedChainSource:
    """Draws from one of several Markov chains at random. A chain is thermalised when it is first drawn from."""

    wilson_beta: float | None = None
    fingerprints: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()

    def __init__(self, specs: Sequence[ChainSpec], weights: Sequence[float], device: torch.device) -> None:
        self._sources = [ChainSource(spec, device) for spec in specs]
        self._probabilities = np.array(weights) / sum(weights)
        self._seed = specs[0].seed
        self._drawn_count = 0

    def __iter__(self) -> ConfigurationSource:
        return self

    def __next__(self) -> GaugeField:
        generator = np.random.default_rng([self._seed, self._drawn_count])
        self._drawn_count += 1
        return next(self._sources[generator.choice(len(self._sources), p=self._probabilities)])

    def get_state(self) -> dict[str, Tensor]:
        states = enumerate(source.get_state() for source in self._sources)
        return {f"{name}{index}": tensor for index, state in states for name, tensor in state.items()}

    def restore_state(self, state: dict[str, Tensor]) -> None:
        for index, source in enumerate(self._sources):
            source.restore_state({name: state[f"{name}{index}"] for name in ("drawn", "links")})
        self._drawn_count = sum(int(state[f"drawn{index}"]) for index in range(len(self._sources)))


class FileSource:
    """Reads files in a new seeded order for each epoch. All are validated first, so that none aborts a long run."""

    def __init__(self, recipe: Recipe, dims: tuple[int, ...] | None, recipe_directory: Path) -> None:
        data = recipe.data
        spec = recipe.model
        paths = [recipe_directory / Path(name).expanduser() for name in data.files]
        loader = open_ensemble(paths, EnsembleOptions(data.wilson_beta, data.layout))
        metadata = loader.metadata
        assert metadata
        expected = {"group": spec.group, "dims": dims, "wilson_beta": metadata.wilson_beta and spec.beta}
        if dims is None:  # A universal model takes any lattice and coupling.
            expected = {"group": spec.group}
        check_fields_equal(metadata, metadata.model_copy(update=expected), "the recipe's model")
        self.files: list[Path] = []
        origins = []
        for outcome in loader.load_outcomes():
            if isinstance(outcome, Rejected):
                raise InputError(outcome.message)
            if isinstance(outcome, Configuration):
                self.files.append(loader.paths[outcome.position])
                origins.append(outcome.origin)
        check_homogeneous(build_index(origins), metadata)
        check_isotropic_action(origins, metadata, None)
        self._seed = recipe.training.seed
        self._drawn_count = 0
        self._layout = data.layout
        self._only_field: GaugeField | None = None
        self.wilson_beta = metadata.wilson_beta
        self.periodic = metadata.boundary == "periodic"
        self.fingerprints = tuple(origin.fingerprint for origin in origins)
        self.signatures = tuple(origin.signature for origin in origins if origin.signature)

    def read_configuration(self, file: Path) -> GaugeField:
        return read_gauge(file, self._layout, single=True)

    def __iter__(self) -> ConfigurationSource:
        return self

    def __next__(self) -> GaugeField:
        epoch, index = divmod(self._drawn_count, len(self.files))
        self._drawn_count += 1
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self.files))
        field = self._only_field or self.read_configuration(self.files[order[index]])
        self._only_field = field if len(self.files) == 1 else None
        return field

    def get_state(self) -> dict[str, Tensor]:
        return {"drawn": torch.tensor(self._drawn_count)}

    def restore_state(self, state: dict[str, Tensor]) -> None:
        self._drawn_count = int(state["drawn"])


def build_source(
    recipe: Recipe, dims: tuple[int, ...] | None, recipe_directory: Path, device: torch.device
) -> ConfigurationSource:
    """Return the configurations of `recipe` with extents `dims`. Relative paths start at `recipe_directory`."""
    if recipe.data.chain is None:
        return FileSource(recipe, dims, recipe_directory)
    if ensembles := recipe.data.ensembles:
        shared_keys = {"group": recipe.model.group, **dict(recipe.data.chain)}
        specs = [
            ChainSpec.parse(shared_keys | item.model_dump(exclude={"weight", "spacing"}), "ensembles")
            for item in ensembles
        ]
        for spec in specs:
            check_chain_memory(spec.group, spec.dims, device)
        return MixedChainSource(specs, [item.weight for item in ensembles], device)
    assert dims
    theory = recipe.model.model_dump(include={"group", "beta"})
    spec = ChainSpec(dims=dims, **theory, **recipe.data.chain.model_dump())
    return ChainSource(spec, device)
