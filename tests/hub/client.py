"""Runs wilsonzoo commands, one for each line of input, so that the tests wait for imports only once.

It is a separate process because huggingface_hub reads its endpoint, cache and offline switch when it is imported.
"""

import io
import json
import os
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout

from wilsonzoo.cli.main import main

for line in sys.stdin:
    arguments, os.environ["HF_TOKEN"] = json.loads(line)
    sys.argv = ["wilsonzoo", *arguments]
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr, warnings.catch_warnings():
        try:
            main()
        except SystemExit as system_exit:
            status = system_exit.code
    print(json.dumps([status, stdout.getvalue(), stderr.getvalue()]), flush=True)
