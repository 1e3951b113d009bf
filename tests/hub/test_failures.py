import json
import shutil
from email.utils import formatdate

import pytest

import wilsonzoo
from wilsonzoo.store.model_directory import CATALOG

MODEL = CATALOG / "shifts-su2-3d-b3.75"
ADDRESS = "hf://lab/model"
WEIGHTS = "model.safetensors"
RATE_LIMITED = (429, {"Retry-After": "0"})


@pytest.fixture(autouse=True)
def hosted_model(hub, hf_home):
    shutil.rmtree(hf_home / "hub", ignore_errors=True)
    hub.host("lab/model", {file.name: file.read_bytes() for file in MODEL.iterdir()})


@pytest.mark.parametrize("request_pattern", ["HEAD .*config.json", f"HEAD .*{WEIGHTS}", f"GET .*{WEIGHTS}"])
def test_forbidden_download_reports_403(hub, online, request_pattern):
    hub.error_responses[request_pattern] = [(403, {"X-Error-Message": "The token lacks the read scope"})]
    output = online("pull", ADDRESS, status=2)
    assert "(403)" in output
    assert "lacks the read scope" in output
    assert output.count("\n") == 1


@pytest.mark.parametrize(
    ("response", "exit_status", "expected_message"),
    [
        ((501, {}), 1, "status 501"),
        ((200, {}), 1, "HF_ENDPOINT"),
        ((403, {"X-Error-Code": "EgressLimitReached"}), 2, "quota"),
        ((403, {"X-Error-Message": "Access to this resource is disabled."}), 2, "disabled the repository"),
    ],
)
def test_server_response_is_not_reported_as_offline(hub, online, response, exit_status, expected_message):
    hub.error_responses["HEAD"] = [response]
    assert expected_message in online("pull", ADDRESS, status=exit_status)


@pytest.mark.parametrize(
    ("headers", "expected_delay"),
    [
        ({"Retry-After": "0"}, 0),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"RateLimit": '"resolvers";r=0;t=0'}, 1),
        ({}, 1),
    ],
)
def test_rate_limited_download_waits_for_requested_delay(hub, online, tmp_path, headers, expected_delay):
    hub.error_responses[f"GET .*{WEIGHTS}"] = [(429, headers)]
    assert f"retry 1 of 5 in {expected_delay} s" in online("pull", ADDRESS, "-o", tmp_path)
    assert (tmp_path / WEIGHTS).read_bytes() == (MODEL / WEIGHTS).read_bytes()


def test_rate_limited_listing_is_retried(hub, online):
    hub.error_responses["GET /api/models$"] = [RATE_LIMITED] * 2
    hub.error_responses["HEAD"] = [RATE_LIMITED] * 4
    assert [model["name"] for model in online("list", "--hub", "--json")] == [ADDRESS]


def test_rate_limited_publish_makes_one_commit(hub, online):
    patterns = ["validate-yaml", "create", "GET .*/new$", "revision", "preupload", "batch", "commit", "tag"]
    hub.error_responses.update({pattern: [RATE_LIMITED] for pattern in patterns})
    online("publish", "ape", "lab/new", "--tag", "v1")
    assert not any(hub.error_responses.values())
    assert list(hub.repos["lab/new"].commits) == [hub.repos["lab/new"].refs["v1"]]


def test_retry_count_is_bounded(hub, online):
    hub.error_responses[f"GET .*{WEIGHTS}"] = [RATE_LIMITED] * 10
    assert "429 Too Many Requests" in online("pull", ADDRESS, status=1).splitlines()[-1]
    assert hub.count_downloads(WEIGHTS) == 6


@pytest.mark.parametrize("status", [429, 503])
def test_delay_above_limit_fails_without_waiting(hub, online, status):
    hub.error_responses["HEAD"] = [(status, {"Retry-After": "86400"})] * 10
    output = online("pull", ADDRESS, status=1)
    assert "try again in 86400 s" in output
    assert output.count("\n") == 1


def test_cached_model_loads_while_rate_limited(hub, online):
    expected = online("pull", ADDRESS, "--json")
    hub.error_responses["HEAD"] = [(429, {"Retry-After": "86400"})] * 10
    assert online("pull", ADDRESS, "--json") == expected


def test_rejected_licence_creates_no_repository(hub, online, tmp_path):
    shutil.copytree(CATALOG / "ape", tmp_path / "ape")
    online("card", tmp_path / "ape", "--license", "unlisted")
    output = online("publish", tmp_path / "ape", "lab/new", status=2)
    assert "--license ID" in output
    assert "must be one of [mit, cc-by-4.0]" in output
    assert "lab/new" not in hub.repos


def test_failed_lfs_upload_reports_status(hub, online):
    hub.error_responses["PUT"] = [(413, {})]
    assert "status 413" in online("publish", "ape", "lab/new", status=1)


@pytest.mark.parametrize("arguments", [("pull", ADDRESS), ("publish", "ape", "lab/new")])
def test_failed_xet_transfer_names_cause_and_remedy(xet_client, arguments):
    output = xet_client(*arguments, status=1)
    assert "Xet transfer failed" in output
    assert "HF_HUB_DISABLE_XET=1" in output
    assert output.count("\n") == 1


@pytest.mark.parametrize("uses_shared_blob", [False, True])
def test_cache_snapshot_loads_read_only(online, hf_home, uses_shared_blob):
    snapshot = hf_home / online("pull", ADDRESS, "--json")["path"]
    if uses_shared_blob:
        blob = (snapshot / WEIGHTS).resolve()
        shared_blob = hf_home / "hub/blobs" / blob.name[:2] / blob.name
        shared_blob.parent.mkdir(parents=True)
        blob.symlink_to(blob.rename(shared_blob))
    assert wilsonzoo.load(snapshot).config == wilsonzoo.load(MODEL).config
    assert "cannot be changed in the Hub's cache" in online("card", snapshot, "--license", "mit", status=2)


def test_snapshot_symlink_outside_blob_store_is_rejected(online, hf_home):
    snapshot = hf_home / online("pull", ADDRESS, "--json")["path"]
    (snapshot / WEIGHTS).unlink()
    (snapshot / WEIGHTS).symlink_to(MODEL / WEIGHTS)
    assert "leaves the directory" in online("verify", snapshot, status=2)


@pytest.mark.parametrize("name", [WEIGHTS, "test_vector.safetensors", "config.json"])
def test_git_lfs_pointer_is_named(online, tmp_path, name):
    clone = shutil.copytree(MODEL, tmp_path / "clone")
    digest = json.loads((clone / "config.json").read_text())["sha256"][WEIGHTS]
    (clone / name).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 1000\n")
    assert f"{name} is a Git LFS pointer" in online("verify", clone, status=2)
