import json
import shutil
from pathlib import Path

import pytest
from assessed_configs import build_assessed_config
from mkdocs.commands.build import build
from mkdocs.config import load_config
from typer.main import get_command
from universal_models import UNIVERSAL_SPEC

from wilsonzoo.cli.main import app
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.store.model_directory import find_config, list_bundled_models
from wilsonzoo.workflows.site.pages import write_pages

ROOT = Path(__file__).parents[2]
MARKUP_TEXT = (
    "1. <script>document.title='run'</script> <img src=x> **bold** _it_ `code` [link](x.html) ![a](b) $x^2$ | &amp; "
    "{: #id } \\* {{ 1 }} # ~~gone~~ --8<-- 'x'\n\n# heading\n```"
)
ENSEMBLE = {"configurations": 9, "blocks": 9}
MACHINE = {"wilsonzoo_version": MARKUP_TEXT, "hardware": MARKUP_TEXT, "threads": 1}


def build_lines_config(beta, separations):
    estimates = {"model": (0.7, 0.001), "ape": (0.71, None), "straight": None}
    operators = {
        name: dict.fromkeys(("first_mass", "excess", "energy", "overlap"), estimate)
        for name, estimate in estimates.items()
    }
    level = {"channel": None, "n": 0, "energy": (0.69, 0.002), "energy_from": "model", "gap": None}
    level |= {"ratio_to_ape": (0.5, 0.1), "difference_to_ape": (-0.0031, 0.00042), "energy_difference_to_ape": None}
    quality = {"kind": "lines", "dims": (16,) * 4, "wilson_beta": beta, "t0": 0, "t_max": 8, **ENSEMBLE}
    quality |= {"temporal_links": "thin", "r0": (8.3, 0.1), "r1": None, "sqrt_sigma": None}
    quality["timings"] = [{"seconds": dict.fromkeys(estimates, 1), **MACHINE}]
    quality["levels"] = [{"r": r, "operators": operators, **level} for r in separations]
    spec = {"kind": "lines", "group": "su3", "beta": beta, "dims": (16,) * 4, "separations": separations}
    spec |= {"inputs": {"kind": "plaquettes", "width": 2}, "layers": [{"kind": "bilinear", "width": 2}]}
    return ModelConfig(name=f"b{beta}", description=MARKUP_TEXT, spec=spec, quality=[quality])


def build_shifts_config():
    loop = {"loop": "4x4", "variance_ratio": (5.3, 0.1), "variance_ratio_multihit": (2.1e12, 1.3e11), "samples": 99}
    loop |= {"largest_share": 0.5, "heavy_tail": True}
    loop["error_squared_times_seconds"] = {"plain": 1e-9, "deformed": 1e-8, "multihit": 1e-11}
    quality = {"kind": "shifts", "dims": (8, 8, 8), "wilson_beta": 3.75, "loops": [loop], **ENSEMBLE, **MACHINE}
    data = json.loads(find_config("shifts-su2-3d-b3.75").to_json())
    data["provenance"]["device"] = MARKUP_TEXT
    return ModelConfig(**data | {"name": "fields", "quality": [quality]})


@pytest.fixture(scope="session")
def markup_text():
    """Return `MARKUP_TEXT` as a page should display it."""
    return MARKUP_TEXT.replace("\n", "\\n")


@pytest.fixture(scope="session")
def built_site(tmp_path_factory):
    """Build the site from its real settings and assets, with five test models, and return the output directory."""
    root = tmp_path_factory.mktemp("site")
    docs_directory = root / "site"
    shutil.copytree(ROOT / "site" / "assets", docs_directory / "assets")
    (docs_directory / "index.md").write_text(
        "# Formulas\n\nIf $r < t_0$, then\n\n$$E = \\frac{\\beta}{2}$$\n\n`$HOME and $PATH`\n\n## Choose a model\n"
    )
    configs = [
        find_config("ape"),
        build_lines_config(6.281, [1, 9]),
        build_lines_config(6.3, [1, 2]),
        build_shifts_config(),
        build_assessed_config("universal", {5.8: (0.4, 0.5), 6.0: (0.3, 0.6)}, spec=UNIVERSAL_SPEC),
    ]
    write_pages(docs_directory, get_command(app), {config.name: config for config in configs})
    settings_path = shutil.copy(ROOT / "mkdocs.yml", root)
    build(load_config(str(settings_path), site_dir=str(root / "built"), nav=["index.md"], strict=True))
    return root / "built"


@pytest.fixture(scope="session")
def bundled_site(tmp_path_factory):
    """Build the real site with the bundled models, as `make docs` does, and return the output directory."""
    root = tmp_path_factory.mktemp("bundled-site")
    shutil.copytree(ROOT / "site", root / "site", ignore=shutil.ignore_patterns("models", "reference"))
    write_pages(root / "site", get_command(app), {name: find_config(name) for name in list_bundled_models()})
    build(load_config(str(shutil.copy(ROOT / "mkdocs.yml", root)), site_dir=str(root / "built"), strict=True))
    return root / "built"
