import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from hub.server import TOKEN, Hub


@pytest.fixture(scope="session")
def hub_server():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(hub_server):
    for state in (hub_server.repos, hub_server.download_failures, hub_server.download_callbacks, hub_server.requests):
        state.clear()
    hub_server.error_responses.clear()
    return hub_server


@pytest.fixture(scope="session")
def hf_home(tmp_path_factory):
    return tmp_path_factory.mktemp("hf-home")


@contextmanager
def start_client(server, home, **settings):
    """Yield a function that runs a command, checks its exit status, and returns its JSON or else all its output."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
    switches = dict.fromkeys(["HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_PROGRESS_BARS"], "1")
    overrides = {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "no_proxy": "127.0.0.1", **switches, **settings}
    command = [sys.executable, Path(__file__).with_name("client.py")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=inherited | overrides, cwd=home, stdin=pipe, stdout=pipe, text=True) as process:

        def run_command(*arguments, status=0, token=TOKEN):
            print(json.dumps([list(map(str, arguments)), token]), file=process.stdin, flush=True)
            actual_status, stdout, stderr = json.loads(process.stdout.readline())
            assert actual_status == status, stderr
            return json.loads(stdout) if "--json" in arguments else stdout + stderr

        yield run_command


@pytest.fixture(scope="session")
def online(hub_server, hf_home):
    with start_client(hub_server, hf_home) as run_command:
        yield run_command


@pytest.fixture(scope="session")
def xet_client(hub_server, hf_home):
    with start_client(hub_server, hf_home, HF_HUB_DISABLE_XET="0") as run_command:
        yield run_command


@pytest.fixture(scope="session")
def offline(hub_server, hf_home):
    with start_client(hub_server, hf_home, HF_HUB_OFFLINE="1") as run_command:
        yield run_command
