import json
import shutil
import socket

import pytest
import yaml
from hub.server import TOKEN

import wilsonzoo
from wilsonzoo.store.model_directory import CATALOG, list_bundled_models

RECIPE = """
name = "tiny"
model = { kind = "shifts", beta = 3.75, dims = [6, 6, 6], loops = ["2x2"] }
data = { files = ["training"] }
training = { steps = 4, batch = 16 }
"""
FILES = ["README.md", "config.json", "model.safetensors", "test_vector.safetensors"]
WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    work_directory = tmp_path_factory.mktemp("work")
    for seed, name in enumerate(["training", "ensemble"]):
        chain = wilsonzoo.ChainSpec(group="su2", dims=(6, 6, 6), beta=3.75, seed=seed, thermalisation=40)
        wilsonzoo.generate(chain, 4, work_directory / name)
    (work_directory / "tiny.toml").write_text(RECIPE)
    directory = wilsonzoo.train(work_directory / "tiny.toml", work_directory / "tiny")
    (directory / "notes.txt").write_text("not for others")
    return directory


@pytest.fixture
def files(trained_directory):
    return {name: (trained_directory / name).read_bytes() for name in FILES}


@pytest.fixture
def hosted_commit(hub, files, hf_home):
    """The commit hash of the model, which is on the Hub as lab/tiny and not in the cache."""
    shutil.rmtree(hf_home / "hub", ignore_errors=True)
    return hub.host("lab/tiny", files)


def change_description(files):
    return {**files, "config.json": json.dumps({**json.loads(files["config.json"]), "description": "new"}).encode()}


def test_train_publish_pull_load_offline_apply(hub, online, offline, trained_directory, tmp_path):
    (published,) = online("publish", trained_directory, "lab/round-trip", "--tag", "v1", "--json")
    repo = hub.repos["lab/round-trip"]
    assert repo.private
    assert list(repo.commits) == [published["commit"]] == [repo.refs["v1"]]
    assert sorted(repo.files) == FILES
    for secret in (str(trained_directory.parent), socket.gethostname(), TOKEN):
        assert secret.encode() not in repo.files["config.json"] + repo.files["README.md"]
    _, header, card = repo.files["README.md"].decode().split("---\n", 2)
    assert yaml.safe_load(header)["library_name"] == "wilsonzoo"
    assert 'load("hf://lab/round-trip@v1")' in card

    address = "hf://lab/round-trip@v1"
    assert "not in the cache" in offline("show", address, status=2)
    assert online("pull", address, "--json")["address"] == f"hf://lab/round-trip@{published['commit']}"
    hub.requests.clear()
    ensemble = trained_directory.parent / "ensemble"
    result = offline("apply", address, ensemble, "-o", tmp_path / "run", "--json")
    assert result["loops"] == wilsonzoo.analyze(wilsonzoo.apply(trained_directory, ensemble)).to_dict()["loops"]
    assert all(check["passed"] for check in offline("verify", address, "--json"))
    offline("pull", address, "-o", tmp_path / "copy")
    assert (tmp_path / "copy" / WEIGHTS).read_bytes() == (trained_directory / WEIGHTS).read_bytes()
    assert wilsonzoo.load(tmp_path / "copy").config == wilsonzoo.load(trained_directory).config
    assert "HF_HUB_OFFLINE" in offline("list", "--hub", status=2)
    assert not hub.requests


def test_dry_run_sends_no_request(hub, online, trained_directory):
    output = online("publish", trained_directory, "lab/tiny", "--dry-run")
    assert all(word in output for word in [*FILES, "private", "states no licence"])
    assert not hub.requests


def test_publish_rejects_existing_tag_and_visibility_mismatch(hub, online, trained_directory):
    online("publish", trained_directory, "lab/open", "--public", "--tag", "v1")
    online("publish", trained_directory, "lab/closed")
    assert not hub.repos["lab/open"].private
    assert "v1 is taken" in online("publish", trained_directory, "lab/open", "--public", "--tag", "v1", status=2)
    assert "is public" in online("publish", trained_directory, "lab/open", status=2)
    assert "is private" in online("publish", trained_directory, "lab/closed", "--public", status=2)
    assert "(401)" in online("publish", trained_directory, "lab/new", token="wrong", status=2)
    assert "--tag" in online("publish", trained_directory, "lab/new@v1", status=2)
    assert [len(repo.commits) for repo in hub.repos.values()] == [1, 1]


def test_publish_rejects_failed_test_vector(hub, online, files, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.replace(b'"beta": 3.75', b'"beta": 3.5'))
    assert "test vector" in online("publish", tmp_path, "lab/tiny", status=2)
    assert not hub.requests


def test_published_catalog_is_listed(hub, online, files):
    online("publish-catalog", "lab", "--public", "--tag", "v1")
    for name in list_bundled_models():
        assert hub.repos[f"lab/{name}"].files["config.json"] == (CATALOG / name / "config.json").read_bytes()
    hub.host("other/untagged", {"config.json": files["config.json"]})
    hub.host("other/broken", {**files, "config.json": b"{}"})
    listed = online("list", "--hub", "--json", token="")
    assert [model["name"] for model in listed] == [f"hf://lab/{name}" for name in list_bundled_models()]
    output = online("list", "--hub", "--kind", "shifts")
    assert "hf://lab/shifts-su2-3d-b3.75" in output
    assert "hf://lab/ape" not in output
    assert "left out hf://other/broken" in output
    assert not hub.count_downloads(WEIGHTS)


def test_pull_uses_single_commit(hub, hosted_commit, online):
    hub.download_callbacks["config.json"] = lambda: hub.repos["lab/tiny"].add_commit({WEIGHTS: b"newer"})
    assert online("pull", "hf://lab/tiny", "--json")["address"].endswith(hosted_commit)
    assert hub.count_downloads(WEIGHTS) == 1


@pytest.mark.parametrize("file", [WEIGHTS, "config.json"])
@pytest.mark.parametrize("failure", ["truncated", "corrupted"])
def test_pull_retries_failed_download(hub, hosted_commit, online, files, tmp_path, file, failure):
    hub.download_failures[file] = [failure]
    online("pull", "hf://lab/tiny", "-o", tmp_path)
    assert (tmp_path / file).read_bytes() == files[file]
    assert hub.count_downloads(file) == 2


def test_pull_retries_corrupted_download_once(hub, hosted_commit, online, tmp_path):
    hub.download_failures[WEIGHTS] = ["corrupted"] * 3
    assert "sha256 of model.safetensors" in online("pull", "hf://lab/tiny", "-o", tmp_path / "copy", status=2)
    assert hub.count_downloads(WEIGHTS) == 2
    assert not (tmp_path / "copy").exists()


def test_damaged_cache_is_rejected_offline_and_repaired_online(hosted_commit, online, offline, hf_home, files):
    online("pull", "hf://lab/tiny")
    (cached,) = hf_home.glob(f"hub/*/snapshots/*/{WEIGHTS}")
    cached.write_bytes(files[WEIGHTS][:100])
    assert "damaged, and it cannot be fetched again" in offline("pull", "hf://lab/tiny", status=2)
    online("pull", "hf://lab/tiny")
    assert cached.read_bytes() == files[WEIGHTS]


def test_browsing_and_failed_update_preserve_cached_version(hub, hosted_commit, online, offline, files):
    online("pull", "hf://lab/tiny")
    hub.repos["lab/tiny"].add_commit({**change_description(files), WEIGHTS: files[WEIGHTS] + b" "})
    assert online("show", "hf://lab/tiny", "--json")["description"] == "new"
    hub.download_failures[WEIGHTS] = ["truncated"] * 10
    assert online("pull", "hf://lab/tiny", status=1).splitlines()[-1].startswith("error: hf://lab/tiny@")
    assert offline("pull", "hf://lab/tiny", "--json")["address"].endswith(hosted_commit)


@pytest.mark.parametrize(
    ("address", "token", "message"),
    [
        ("lab/nothing", TOKEN, "no such repository"),
        ("lab/private", "", "(401): log in"),
        ("lab/gated", TOKEN, "gated"),
        ("lab/tiny@v9", TOKEN, "no such branch, tag or commit"),
        ("lab/empty", TOKEN, "no complete wilsonzoo model"),
        ("lab/unrelated", TOKEN, "describes no wilsonzoo model"),
        ("lab/future", TOKEN, "upgrade wilsonzoo"),
        ("lab/huge", TOKEN, "may have at most"),
        ("lab/a--b", TOKEN, "no such name"),
        ("lab/tiny@../other", TOKEN, "not an address"),
        ("tiny", TOKEN, "not an address"),
    ],
)
def test_pull_errors_are_single_line(hub, hosted_commit, online, files, address, token, message):
    hub.host("lab/private", files, private=True)
    hub.host("lab/gated", files, gated=True)
    hub.host("lab/empty", {"README.md": b""})
    hub.host("lab/unrelated", {"config.json": b'{"model_type": "bert"}'})
    hub.host("lab/future", {"config.json": b'{"format_version": 99}'})
    hub.host("lab/huge", {**files, "test_vector.safetensors": bytes(2**24 + 1) if "huge" in address else b""})
    output = online("pull", f"hf://{address}", token=token, status=2)
    assert message in output
    assert output.count("\n") == 1
    assert not hub.count_downloads("test_vector.safetensors")
