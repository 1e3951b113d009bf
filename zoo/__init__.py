"""Pretrained models for Wilson loops in lattice gauge theory.

The names below are imported on first use, so that the schemas and the catalogue do not wait for torch.
"""

from typing import TYPE_CHECKING

from wilsonzoo.lazy import importer

if TYPE_CHECKING:
    from wilsonzoo.errors import InputError as InputError
    from wilsonzoo.lattice.chain import MarkovChain as MarkovChain
    from wilsonzoo.lattice.field import GaugeField as GaugeField
    from wilsonzoo.runs.analyze import analyze as analyze
    from wilsonzoo.runs.apply import apply as apply
    from wilsonzoo.runs.export import export as export
    from wilsonzoo.runs.folder import Run as Run
    from wilsonzoo.runs.reading import read_gauge as read_gauge
    from wilsonzoo.schemas.chain import ChainSpec as ChainSpec
    from wilsonzoo.schemas.layout import FileLayout as FileLayout
    from wilsonzoo.store.loader import load as load
    from wilsonzoo.store.loader import save as save
    from wilsonzoo.trainers.loop import train as train
    from wilsonzoo.trainers.tuning import fine_tune as fine_tune
    from wilsonzoo.workflows.assess import assess as assess
    from wilsonzoo.workflows.convert import convert as convert
    from wilsonzoo.workflows.generate import generate as generate
    from wilsonzoo.workflows.recommend import recommend as recommend
    from wilsonzoo.workflows.sharing import publish as publish
    from wilsonzoo.workflows.sharing import pull as pull
    from wilsonzoo.workflows.verify import verify as verify

_HOMES = {
    "ChainSpec": "schemas.chain",
    "FileLayout": "schemas.layout",
    "GaugeField": "lattice.field",
    "InputError": "errors",
    "MarkovChain": "lattice.chain",
    "Run": "runs.folder",
    "analyze": "runs.analyze",
    "apply": "runs.apply",
    "assess": "workflows.assess",
    "convert": "workflows.convert",
    "export": "runs.export",
    "fine_tune": "trainers.tuning",
    "generate": "workflows.generate",
    "load": "store.loader",
    "publish": "workflows.sharing",
    "pull": "workflows.sharing",
    "read_gauge": "runs.reading",
    "recommend": "workflows.recommend",
    "save": "store.loader",
    "train": "trainers.loop",
    "verify": "workflows.verify",
}
__all__ = list(_HOMES)
__getattr__ = importer(__name__, _HOMES)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
