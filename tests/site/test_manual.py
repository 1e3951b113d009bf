"""Run the commands and Python blocks of the README and the manual at tiny sizes, and check their output.

`sh` and `python` blocks are executed, and `toml` blocks are written to the file in their title. Commands that contact
the Hub use the loopback server. `bash` blocks are Slurm scripts, whose options are checked. `text` blocks hold no code.
"""

import contextlib
import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from analysis.runs import add_correlators, build_block_diagonal, build_empty_run, build_network_spec
from ensembles.test_factor_files import encode_ms1
from formats.builders import encode_openqcd
from helpers import apply_open_boundary
from hub.conftest import start_client
from hub.server import Hub
from torch.distributed.run import get_args_parser
from typer.main import get_command

import wilsonzoo
from wilsonzoo.cli.main import app
from wilsonzoo.store.model_directory import find_config, find_model, list_bundled_models
from wilsonzoo.workflows import demo

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("site/*.md")))}
CODE_BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
TINY_CHAIN = wilsonzoo.ChainSpec(group="su3", dims=(6, 4, 4, 16), beta=5.8, seed=5, thermalisation=30, separation=2)
CONFIGURATION_COUNT = 12

SIZE_REDUCTIONS = {
    r"--dims (8,8,8,16|20,20,20,40)": "--dims 6,6,6,8 --thermalisation 20 --separation 1",
    r"--dims 16,16,16 ": "--dims 12,12,12 --thermalisation 20 --separation 1 ",
    r"--dims 10,10,10,16 --count 50 --r 2,5 --t 2,4,8": "--dims 4,4,4,6 --count 4 --r 2 --t 2 --multilevel 2",
    r"--chain 16,16,16,32": "--chain 4,4,4,6 --thermalisation 10 --separation 1",
    r"dims=\(16, 16, 16, 32\)": "dims=(4, 4, 4, 6), thermalisation=10, separation=1",
    r"-n (20|30)\b": "-n 10",
    r"-n 100\b": "-n 1",
    r"-n 300\b": "-n 8",
    r"count=300": "count=16",
    r"size=10": "size=2",
    r"--r (1-8|2,3)": "--r 1,2",
    r"--r 3,7": "--r 3",
    r"r, t = 3, 3": "r, t = 2, 3",
    r"steps = \d+": "steps = 2",
    r"windows = 4": "windows = 2",
    r"train --from": "train --steps 2 --from",
    r"recommend cfgs$": "recommend cfgs -n 4",
    r"--skip 50 --exclude H101r001n212": "--skip 1 --exclude H101r001n2",
    r"--nproc-per-node 4": "--nproc-per-node 2",
    r"--device cuda": "--device cpu",
}

ESTIMATE = r"\d+\.\d+\(\d+\)"
RESULT_TABLE = rf"(Sigma_g\+|T1\+-|n =) 0 +\d .*\d\.\d+|⟨Re tr W⟩ / Nc[\s\S]*2x2 +{ESTIMATE}"
EXPECTED_OUTPUTS = {
    "analyze": rf"({RESULT_TABLE})[\s\S]*Saved .*results\.json",
    "apply": rf"({RESULT_TABLE})[\s\S]*Saved .*results\.json|Shard 0/2 has ended",
    "assess": r"\b(8|12|16) configurations",
    "card": r"Wrote .*README\.md",
    "convert": r"holds SU\(3\) on 6x4x4x16 with plaquette 0\.5\d+",
    "demo": rf"Static energy[\s\S]*straight +ape +lines-[\s\S]*{ESTIMATE}[\s\S]*effective_masses\.png",
    "figures": r"Saved .*figure1\.png.*figure2\.png.*figure3\.png",
    "generate": r"(1|10) configurations are in",
    "inspect": r"plaquette +0\.5\d+",
    "list": r"lines-su3|hf://org/repo",
    "publish": r"org/my-model\S* \(private\) (would get these files|is published as commit \w{40})",
    "publish-catalog": r"ORG/straight\S* \(public\) is published as commit \w{40}",
    "pull": r"hf://org/repo@\w{40} is in ",
    "recommend": rf"lines-\S+ +{ESTIMATE}[\s\S]*wilsonzoo apply \S+ \S+ -o run-",
    "schema": r"Wrote .*config\.schema\.json.*spec\.schema\.json.*recipe\.schema\.json",
    "show": r"(?m)^(# )?(lines-su3\S+|my-lines)$",
    "train": r"The model is in ",
    "verify": r"sha256 of the files +ok[\s\S]*ok[\s\S]*ok",
}


class CodeBlock(NamedTuple):
    language: str
    title: str
    code: str


def read_code_blocks(page_name, *languages):
    """Return the blocks of a page in `languages`. A `text` block that starts with a command counts as `sh`."""
    text = PAGES[page_name].read_text().replace("```text\nwilsonzoo ", "```sh\nwilsonzoo ")
    blocks = [CodeBlock(*groups) for groups in CODE_BLOCK.findall(text)]
    return [block for block in blocks if not languages or block.language in languages]


def split_commands(code):
    """Return the words of each command in the shell script `code`."""
    lines = re.sub(r'"\$\(.*\)"', "SUBSTITUTION", code).replace("\\\n", " ").splitlines()
    commands = (shlex.split(line, comments=True) for line in lines)
    return [words for words in commands if words]


def reduce_sizes(code):
    for pattern, replacement in SIZE_REDUCTIONS.items():
        code = re.sub(pattern, replacement, code, flags=re.MULTILINE)
    return code


def check_output(subcommand, output):
    assert re.search(EXPECTED_OUTPUTS[subcommand], output), output
    return output


def run_torchrun(arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1", *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    process = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return check_output(arguments[arguments.index("wilsonzoo") + 1], process.stdout + process.stderr)


def check_make_arguments(target, *assignments):
    """Check that the Makefile has `target` and each variable, and that the benchmark has each option and section."""
    makefile = (ROOT / "Makefile").read_text()
    assert f"\n{target}:" in makefile
    for name, _, value in (assignment.partition("=") for assignment in assignments):
        assert f"$({name})" in makefile
        words = value.split()
        benchmark_words = {"BENCH": words, "PEERS": words[::2]}.get(name, [])
        source = (ROOT / "tests" / "benchmarks" / "bench.py").read_text().replace("_", "-")
        assert [word for word in benchmark_words if not re.search(rf'"(--)?{word.lstrip("-")}"', source)] == []


class ExampleRunner:
    """Runs the blocks of a page in the working directory. `variables` holds the globals of its Python blocks."""

    def __init__(self, cli, monkeypatch):
        self.cli = cli
        self.hub_cli = None
        self.monkeypatch = monkeypatch
        self.variables = {}
        self.command_outputs = []
        self.printed_lines = []

    def run_page(self, page_name, languages=("sh", "python", "toml")):
        for language, title, code in read_code_blocks(page_name, *languages):
            code = reduce_sizes(code)
            if language == "toml":
                Path(title).write_text(code)
            elif language == "python":
                with contextlib.redirect_stdout(io.StringIO()) as stdout:
                    exec(code, self.variables)
                self.printed_lines += stdout.getvalue().splitlines()
            else:
                self.command_outputs += [self.run_command(words) for words in split_commands(code)]

    def run_command(self, words):
        match words:
            case ["wilsonzoo", subcommand, *arguments]:
                contacts_hub = re.search(r"--hub|hf://|^publish", " ".join(words[1:]))
                return check_output(subcommand, (self.hub_cli if contacts_hub else self.cli)(subcommand, *arguments))
            case ["torchrun", "--standalone", *_]:
                return run_torchrun(words[1:])
            case ["PYTHONPATH=tests", "python", "-m", module_name, *arguments]:
                self.monkeypatch.setattr(sys, "argv", [module_name, *arguments])
                with contextlib.redirect_stdout(io.StringIO()) as stdout:
                    runpy.run_path(find_spec(module_name).origin, run_name="__main__")
                return stdout.getvalue()
            case ["xdg-open", path]:
                assert Path(path).read_bytes().startswith(b"\x89PNG")
            case ["make", *arguments]:
                check_make_arguments(*arguments)
            case _:
                assert words in (["pip", "install", "."], ["pip", "install", ".[dev]"])
        return ""


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Return a directory with the files, runs and models that the examples assume."""
    directory = tmp_path_factory.mktemp("examples")
    paths = wilsonzoo.generate(TINY_CHAIN, CONFIGURATION_COUNT, directory / "cfgs")
    shutil.copytree(directory / "cfgs", directory / "my-configs")
    for name in ("cfg.100.lime", "H101r000n12"):
        wilsonzoo.convert(paths[0], directory / name)
    np.save(directory / "links.npy", wilsonzoo.read_gauge(paths[0]).links.movedim(4, 0).numpy())

    numbers = range(1, CONFIGURATION_COUNT // 2 + 1)
    (directory / "H101").mkdir()
    (directory / "periodic").mkdir()
    remaining_paths = iter(paths)
    for replica in range(2):
        lnr = np.random.default_rng(replica).normal(0, 0.05, (len(numbers), 1, 2))
        (directory / f"H101r00{replica}.ms1.dat").write_bytes(encode_ms1("1.6", numbers, [lnr]))
        for number, path in zip(numbers, remaining_paths, strict=False):
            name = f"H101r00{replica}n{number}"
            shutil.copy(path, directory / "periodic" / name)
            links = apply_open_boundary(wilsonzoo.read_gauge(path)).links.cdouble().numpy()
            (directory / "H101" / name).write_bytes(encode_openqcd(links))
    wilsonzoo.apply("straight", directory / "periodic", directory / "run")

    for name in ("my-model", "other-model"):
        model = wilsonzoo.load("straight")
        model.config = model.config.model_copy(update={"name": name})
        wilsonzoo.save(model, directory / name)
    return directory


@pytest.fixture
def runner(input_directory, cli, monkeypatch, tmp_path):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(demo, "DEMO_CHAIN", TINY_CHAIN)
    monkeypatch.setattr(demo, "SEPARATIONS", [2])
    monkeypatch.setattr(demo, "DEMO_CONFIGURATION_COUNT", 10)
    return ExampleRunner(cli, monkeypatch)


def read_results(run_directory):
    return json.loads(Path(run_directory, "results.json").read_text())


def format_ground_state(run_directory, r):
    level = wilsonzoo.analyze(run_directory).level(r)
    return str(level.energy or level.reason)


def check_readme(runner):
    runner.run_page("README.md")
    assert runner.printed_lines == [format_ground_state("my-run", 2)]
    assert re.fullmatch(ESTIMATE, runner.printed_lines[0])


def check_tutorial(runner):
    runner.run_page("tutorial.md")
    assert runner.printed_lines == [format_ground_state("first-run", 2)]
    results = read_results("first-run")
    assert (results["t0"], results["wilson_beta"], results["configurations"]) == (1, 6.0, 10)
    assert {level["r"] for level in results["levels"]} == {1, 2, 3}


def write_cornell_run(path, gaps, sigma, e):
    """Write a run whose channels have the energies 0.2 + `sigma` r − `e`/r + `gaps`[channel], for r = 1 to 8."""
    run = build_empty_run(len(gaps), 8, 8, Path(path), spec=build_network_spec(*[dict.fromkeys(gaps, 1)] * 2))
    rng = np.random.default_rng(0)
    r = np.arange(1, 9)[:, None]
    for index in range(32):
        masses = [0.2 + sigma * r - e / r + gap + rng.normal(0, 2e-3, (8, 9)) for gap in gaps.values()]
        blocks = [np.exp(-mass.cumsum(axis=1))[..., None, None] for mass in masses]
        add_correlators(run, f"cfg.{index}", build_block_diagonal(*blocks))


def check_hybrid_potentials(runner):
    """The tiny lattice does not reach r0, so the figure is drawn from a synthetic run with known energies."""
    gaps = {"Sigma_g+": 0, "Pi_u": 0.4, "Sigma_u-": 0.5, "Delta_g": 0.6}
    runner.run_page("hybrid-potentials.md", ["sh"])
    results = read_results("hybrid-run")
    assert (results["boundary"], results["streams"], results["reweighted"]) == ("open", [4, 4], True)
    assert (results["action_known"], results["temporal_links"], results["t0"]) == (False, "hyp2", 1)
    assert all(channel in Path("hybrid.csv").read_text() for channel in gaps)
    assert {path.stem for path in Path("hybrid-run").glob("*.png")} == {
        "profile",
        "effective_masses",
        "ground_state",
        "potential",
    }
    with pytest.raises(SystemExit, match="r0"):
        runner.run_page("hybrid-potentials.md", ["python"])

    shutil.rmtree("hybrid-run")
    sigma, e = 0.047, 0.27
    write_cornell_run("hybrid-run", gaps, sigma, e)
    runner.run_page("hybrid-potentials.md", ["python"])
    r0 = ((1.65 - e) / sigma) ** 0.5
    assert float(re.fullmatch(r"r0/a = ([\d.]+)\(\d+\)", runner.printed_lines[0])[1]) == pytest.approx(r0, rel=0.01)
    r = np.arange(3, 9)
    for gap, container in zip(gaps.values(), runner.variables["axes"].containers, strict=True):
        expected = r / r0, r0 * (sigma * (r - r0) - e * (1 / r - 1 / r0) + gap)
        np.testing.assert_allclose(container.lines[0].get_data(), expected, atol=0.03)
    assert Path("hybrid-potentials.pdf").read_bytes().startswith(b"%PDF")


def check_observables(runner):
    runner.run_page("observables.md")
    variables = runner.variables
    assert runner.printed_lines[0].startswith(f"({len(variables['model'].channels)}, 16, 4, 4, 6, 3, 3) ['Sigma_g+', ")
    for d, line in zip(range(3), runner.printed_lines[1:], strict=True):
        assert re.fullmatch(rf"f\({d}\) = -?{ESTIMATE}", line)

    # The mean of the example's loop over the three axes is the correlator of `apply`.
    field = wilsonzoo.read_gauge(variables["paths"][0])
    links = field.links
    loop_means = []
    for _ in range(3):
        loop_means.append(variables["measure_profile"](wilsonzoo.GaugeField(links))[0])
        links = links.permute(0, 3, 1, 2, 4, 5, 6)[..., [1, 2, 0, 3], :, :].contiguous()
    C = variables["run"].correlators()[variables["r"]][0, variables["t"]]
    assert np.mean(loop_means) == pytest.approx(variables["vector"] @ C @ variables["vector"], rel=1e-4)
    assert variables["measurements"][0, 1] == pytest.approx(field.plane_plaquettes[3], rel=1e-5)
    site_indices = torch.arange(16 * 4 * 4 * 6).reshape(16, 4, 4, 6)
    assert variables["shift_field"](site_indices, t=1, y=3, x=2)[0, 0, 0, 0] == site_indices[1, 0, 3, 2]


def check_universal(runner):
    runner.run_page("universal.md")
    channel_counts = [
        len({level["channel"] for level in read_results(name)["levels"]})
        for name in ("default-run", "all-channels", "static-potential")
    ]
    assert channel_counts == [4, 10, 1]
    spacing, channels = runner.printed_lines[0].split(" ", 1)
    assert float(spacing) == pytest.approx(0.136, rel=0.15)
    assert channels == "['Sigma_g+', 'Sigma_g+', 'Pi_u', 'Pi_u']"
    assert runner.printed_lines[1:] == [f"{r} {axis} (4, 16, 4, 4, 6, 3, 3)" for axis in range(3) for r in (1, 2)]


def check_configurations(runner):
    runner.run_page("configurations.md")
    assert re.fullmatch(r"\(1, 4, (\d+), \1\)", *runner.printed_lines)
    assert read_results("my-run")["configurations"] == CONFIGURATION_COUNT


def check_ensembles(runner):
    runner.run_page("ensembles.md")
    selection_output, reweighting_output, *_ = runner.command_outputs
    assert "8 configurations of 2 streams" in selection_output
    assert re.search(r"12 configurations of 2 streams.*reweighted \(1\d\.\d effective\)", reweighting_output)


def check_analysis(runner):
    runner.run_page("analysis.md")
    [sample_output] = read_code_blocks("analysis.md", "text")
    [sample_header] = re.findall(r"(?m)^level .*", sample_output.code)
    assert " ".join(sample_header.split()) in " ".join(runner.command_outputs[0].split())


def check_results(runner):
    pytest.importorskip("pyerrors")
    runner.run_page("results.md")
    mass_line, *other_lines = runner.printed_lines
    expected_mass = wilsonzoo.analyze("run").level(2).effective_mass[0].value
    assert float(mass_line.partition("(")[0]) == pytest.approx(expected_mass, rel=0.01)
    level = runner.variables["level"]
    assert other_lines == [str(level.energy or level.reason), "6 bins of 2"]
    assert "r2/Sigma_g+/n0/effective_mass" in np.load("samples.npz")
    assert Path("results.h5").read_bytes().startswith(b"\x89HDF")

    results = read_results("run")
    documented_names = set(re.findall(r"`(\w+)`", PAGES["results.md"].read_text()))
    assert {*results, *results["levels"][0], *results["potential"]} - documented_names == set()


def check_noise(runner):
    runner.run_page("noise.md")
    assert read_results("run-multihit")["temporal_links"] == "multihit"
    assert read_results("run-multilevel")["multilevel"] == 20
    assert re.search(r"Variance[\s\S]*\| multihit \| [\d.]+ \| [\d.]+ \|", runner.command_outputs[-1])


def check_clusters(runner):
    with pytest.warns(UserWarning, match="run-of-three lacks"):
        runner.run_page("clusters.md")
    assert runner.printed_lines == [str(CONFIGURATION_COUNT)]
    assert {read_results(name)["configurations"] for name in ("shared-run", "gpu-run")} == {CONFIGURATION_COUNT}


def check_training(runner):
    runner.run_page("training.md")
    assert read_results("tuned-run")["configurations"] == CONFIGURATION_COUNT - CONFIGURATION_COUNT // 4
    assert find_config("my-lines").spec.separations == (2, 3)


def check_assessment(runner):
    runner.run_page("assessment.md")
    packed_runs = {path.parent.name: wilsonzoo.Run.open(path.parent) for path in Path("packed").glob("*/run.json")}
    assert packed_runs.keys() == {"my-model", "other-model", "ape", "coulomb", "straight"}
    assert {(len(run.records), run.bin_size) for run in packed_runs.values()} == {(8, 2)}
    qualities = find_config("my-model").quality
    assert {(quality.wilson_beta, quality.configurations) for quality in qualities} == {(5.8, 12), (6.0, 16)}
    assert all(quality.timings for quality in qualities)


def check_sharing(runner):
    files = {path.name: path.read_bytes() for path in find_model("lines-su3-b6.0").path.iterdir()}
    with Hub() as server, contextlib.ExitStack() as stack:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        commit = server.host("org/repo", files)
        server.repos["org/repo"].refs["v1"] = commit
        runner.hub_cli = stack.enter_context(start_client(server, Path.cwd()))
        runner.run_page("sharing.md")
    assert Path("my-copy", "model.safetensors").read_bytes() == files["model.safetensors"]
    assert json.loads(server.repos["org/my-model"].files["config.json"])["license"] == "cc-by-4.0"
    assert {f"ORG/{name}" for name in list_bundled_models()} <= server.repos.keys()


def check_formats(runner):
    runner.run_page("formats.md")
    field = wilsonzoo.read_gauge("cfg.12.ildg")
    [(file_format, boundary, plaquette, fingerprint)] = map(str.split, runner.printed_lines)
    assert (file_format, boundary, fingerprint) == ("npy", "periodic", field.fingerprint)
    assert float(plaquette) == pytest.approx(field.plaquette)
    assert runner.variables["field"].fingerprint == field.fingerprint


PAGE_CHECKS = {
    "README.md": check_readme,
    "analysis.md": check_analysis,
    "assessment.md": check_assessment,
    "clusters.md": check_clusters,
    "configurations.md": check_configurations,
    "ensembles.md": check_ensembles,
    "formats.md": check_formats,
    "hybrid-potentials.md": check_hybrid_potentials,
    "noise.md": check_noise,
    "universal.md": check_universal,
    "observables.md": check_observables,
    "results.md": check_results,
    "sharing.md": check_sharing,
    "training.md": check_training,
    "tutorial.md": check_tutorial,
}


@pytest.mark.parametrize("page_name", [name for name in PAGES if read_code_blocks(name, "sh", "python")])
def test_examples_give_expected_output(page_name, runner):
    if page_name in PAGE_CHECKS:
        PAGE_CHECKS[page_name](runner)
    else:
        assert not read_code_blocks(page_name, "python"), "a page with Python blocks needs an entry in PAGE_CHECKS"
        runner.run_page(page_name)


def test_slurm_scripts_use_existing_options():
    scripts = [block.code for name in PAGES for block in read_code_blocks(name, "bash")]
    assert scripts
    for script in scripts:
        assert re.search(r"#SBATCH|sbatch ", script), "a command that needs no Slurm belongs in an `sh` block"
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
        for words in split_commands(script):
            if "torchrun" in words:
                torchrun_arguments = get_args_parser().parse_args(words[words.index("torchrun") + 1 :])
                assert torchrun_arguments.training_script == "wilsonzoo"
            if "wilsonzoo" in words:
                subcommand, *arguments = words[words.index("wilsonzoo") + 1 :]
                parameters = get_command(app).commands[subcommand].params
                valid_options = {option for parameter in parameters for option in parameter.opts}
                assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(arguments))) <= valid_options


@pytest.mark.parametrize("page_name", PAGES)
def test_no_code_is_in_an_unchecked_block(page_name):
    assert {block.language for block in read_code_blocks(page_name)} <= {"sh", "python", "toml", "bash", "text"}
    text = "".join(block.code for block in read_code_blocks(page_name, "text"))
    assert re.findall(r"\bwilsonzoo\b|\bpython\b", text) == []
