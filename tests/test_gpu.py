"""End-to-end comparisons of a real GPU with the CPU. `make gpu-check` runs these."""

from importlib.resources import files
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    build_test_interpolator,
    compute_relative_error,
    draw_gauge_field,
    generate_wilson_fields,
    randomize_weights,
)
from lattice.improved_reference import compute_schwinger_dyson_ratio
from universal_models import build_universal_model

import wilsonzoo
from wilsonzoo.errors import DeviceError
from wilsonzoo.kernels.compiler.cuda import CudaBackend
from wilsonzoo.kernels.compiler.launch import BACKENDS
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.methods import build_model
from wilsonzoo.store.model_directory import list_bundled_models
from wilsonzoo.trainers.loop import read_recipe

CHAIN = wilsonzoo.ChainSpec(group="su3", dims=(6, 7, 8, 18), beta=5.9, seed=2, thermalisation=20, separation=1)
INTERPOLATOR_NAMES = [name for name in list_bundled_models() if not name.startswith("shifts")]


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_model_reproduces_test_vector(name, gpu, cli):
    cli("verify", name, "--device", "cuda")


def measure_on_gpu_and_cpu(name, fields, array_name, **options):
    return (
        wilsonzoo.apply(wilsonzoo.load(name, device), fields, **options).stacked(array_name)
        for device in ("cuda", "cpu")
    )


@pytest.mark.parametrize("name", INTERPOLATOR_NAMES)
def test_correlators_match_cpu(name, gpu):
    chain = CHAIN.model_copy(update={"group": "SU(2)", "beta": 2.4}) if "su2" in name else CHAIN
    separations = None if "gluelumps" in name else [1, 3, "1:1:1"] if name in ("ape", "lines-su3") else [1, 3]
    actual, expected = measure_on_gpu_and_cpu(name, [next(wilsonzoo.MarkovChain(chain))], "correlators", r=separations)
    # Rounding can take a slice to another Gribov copy.
    assert np.abs(actual - expected).max() < (3e-2 if name == "coulomb" else 3e-5) * np.abs(expected).max()


@pytest.mark.parametrize("options", [{"temporal_links": "multihit"}, {"temporal_links": "hyp2"}, {"multilevel": 3}])
def test_temporal_links_match_cpu(options, gpu):
    actual, expected = measure_on_gpu_and_cpu(
        "straight", [next(wilsonzoo.MarkovChain(CHAIN))], "correlators", **options
    )
    assert np.abs(actual - expected).max() < (2e-3 if "multilevel" in options else 1e-5)


@pytest.mark.parametrize("name", [name for name in list_bundled_models() if name not in INTERPOLATOR_NAMES])
def test_deformed_loop_moments_match_cpu(name, gpu):
    fields = generate_wilson_fields((8 if name.endswith("paper") else 16,) * 3, 1)
    actual, expected = measure_on_gpu_and_cpu(name, fields, "moments", loops="2x2,4x4")
    assert actual == pytest.approx(expected, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("name", ["lines-su3-b6.0", "lines-su3-b6.281-paper-growth"])
def test_network_gradients_match_cpu(name, gpu):
    spec = dict(read_recipe(files("wilsonzoo.trainers") / "recipes" / f"{name}.toml").model) | {"separations": [2]}
    field = draw_gauge_field((4, 5, 4, 18), 3, spread=0.3)
    gradients = []
    for device in (gpu, "cpu"):
        model = randomize_weights(build_test_interpolator(**spec), 1).to(device)
        model.correlators(field, [2], 2)[2].abs().square().sum().backward()
        gradients.append([weights.grad.cpu() for weights in model.parameters() if weights.grad is not None])
    assert gradients[0]
    for actual, expected in zip(*gradients, strict=True):
        assert compute_relative_error(actual, expected) < 1e-3


def test_gpu_without_kernels_falls_back_to_reference(gpu, monkeypatch):
    field = draw_gauge_field((4, 5, 4, 3), 3, spread=0.3)
    model = randomize_weights(build_model(wilsonzoo.load("lines-su3-b6.0").config), 1)
    expected = model.requires_grad_(False).correlators(field, [2], 2)[2]
    monkeypatch.delitem(BACKENDS, "cuda")
    with pytest.warns(UserWarning, match="has no kernel on cuda"):
        actual = model.to(gpu).correlators(field, [2], 2)[2].cpu()
    assert compute_relative_error(actual, expected) < 1e-4


@pytest.mark.parametrize("name", ["ape", "shifts-su2-3d-b3.75"])
def test_first_use_detects_wrong_kernel(name, gpu, monkeypatch):
    launch = CudaBackend.launch

    def skip_last_item(backend, specialization, device, *, count, **keywords):
        launch(backend, specialization, device, count=count - 1, **keywords)

    fields = generate_wilson_fields((16, 16, 16), 1)
    model = wilsonzoo.load(name).to(gpu)
    monkeypatch.setattr(CudaBackend, "launch", skip_last_item)
    with pytest.raises(DeviceError, match="fails its test vector on cuda:0"):
        wilsonzoo.apply(model, fields)


def test_kernels_use_current_stream(gpu):
    field = draw_gauge_field((6, 6, 6, 8), 3, spread=0.3)
    model = wilsonzoo.load("ape", gpu)
    expected = model.correlators(field, [3], 2)[3].cpu()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert torch.equal(model.correlators(field, [3], 2)[3].cpu(), expected)


@pytest.mark.parametrize(
    ("group", "dims", "beta", "plaquette"), [("su3", (16,) * 4, 6.0, 0.593693), ("su2", (16,) * 3, 3.75, 0.706923)]
)
def test_chain_plaquette_matches_reference_codes(group, dims, beta, plaquette, gpu):
    spec = wilsonzoo.ChainSpec(group=group, dims=dims, beta=beta, seed=4, separation=4)
    fields = list(islice(wilsonzoo.MarkovChain(spec, device=gpu), 100))
    plaquettes = np.array([field.plaquette for field in fields])
    assert abs(plaquettes.mean() - plaquette) < 5 * plaquettes.std() / 10
    cpu_field = GaugeField(fields[-1].links.cpu())
    assert cpu_field.averages == pytest.approx(fields[-1].averages, abs=1e-12)
    assert cpu_field.fingerprint == fields[-1].fingerprint


@pytest.mark.parametrize(
    ("group", "dims", "action", "beta"), [("su3", (4, 4, 4, 8), "iwasaki", 2.4), ("su2", (5, 6, 7, 3), "symanzik", 1.8)]
)
def test_improved_chain_matches_cpu_and_satisfies_schwinger_dyson_identity(group, dims, action, beta, gpu):
    spec = wilsonzoo.ChainSpec(group=group, dims=dims, beta=beta, action=action, seed=4, separation=1)
    one_update = spec.model_copy(update={"thermalisation": 0, "overrelaxation": 1})
    actual, expected = (next(wilsonzoo.MarkovChain(one_update, device=device)).links for device in (gpu, "cpu"))
    assert (actual.cpu() - expected).abs().median() < 1e-4  # Rounding can flip the accept step on a link.
    ratio, error = compute_schwinger_dyson_ratio(islice(wilsonzoo.MarkovChain(spec, device=gpu), 100), action, beta)
    assert abs(ratio - 1) < 5 * error < 0.02


@pytest.mark.parametrize("action", ["wilson", "symanzik"])
def test_generate_resumes_identical_chain(action, gpu, tmp_path):
    spec = CHAIN.model_copy(update={"action": action})
    uninterrupted = wilsonzoo.generate(spec, 3, tmp_path / "whole", device="cuda")
    wilsonzoo.generate(spec, 1, tmp_path / "resumed", device="cuda")
    resumed = wilsonzoo.generate(spec, 3, tmp_path / "resumed", device="cuda")
    assert torch.equal(*(wilsonzoo.read_gauge(paths[-1]).links for paths in (uninterrupted, resumed)))


def test_interpolator_trains_with_soap(gpu, tmp_path):
    recipe = Path(__file__).parent / "data/format_v1/recipes/lines-soap.toml"
    actual, expected = (wilsonzoo.train(recipe, tmp_path / device, device=device) for device in ("cuda", "cpu"))
    field = next(wilsonzoo.MarkovChain(CHAIN))
    actual, expected = (wilsonzoo.load(model).correlators(field, [2], 1)[2] for model in (actual, expected))
    assert compute_relative_error(actual, expected) < 0.1


def test_shift_field_training_reduces_loss(gpu, tmp_path):
    (tmp_path / "recipe.toml").write_text(
        'name = "small"\n[model]\nkind = "shifts"\nbeta = 3.75\ndims = [8, 8, 8]\nloops = [[2, 2]]\n'
        "[data]\nchain = { seed = 1, thermalisation = 20, separation = 1 }\n[training]\nsteps = 100\n"
    )
    trained = wilsonzoo.load(wilsonzoo.train(tmp_path / "recipe.toml", tmp_path / "model", device="cuda"))
    (_, first_loss), *_, (_, last_loss) = trained.config.provenance.history
    assert last_loss < first_loss - 0.1


def test_universal_gradients_match_cpu(gpu):
    field = draw_gauge_field((4, 5, 6, 18), 3, spread=0.3)
    results = []
    for device in (gpu, "cpu"):
        model = build_universal_model().to(device).calibrate(field, spacing=0.07, channels="all").requires_grad_(True)
        C = torch.stack(list(model.correlators(field, [2, "1:1:1", "2:1"], 1).values()))
        C.sum().backward()
        results.append([tensor.cpu() for tensor in (C, *(weights.grad for weights in model.parameters()))])
    for actual, expected in zip(*results, strict=True):
        assert compute_relative_error(actual, expected) < 1e-3
