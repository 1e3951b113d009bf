"""The papers of the methods, and BibTeX entries for them and for the software. CITATION.cff states the same."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wilsonzoo.schemas.model import ModelConfig

SOFTWARE_AUTHOR = "The wilsonzoo developers"
SOFTWARE_TITLE = "wilsonzoo: Pretrained models for Wilson loops in lattice gauge theory"


class Paper(NamedTuple):
    arxiv_id: str
    title: str
    authors: tuple[str, ...] = ()
    """Each as "family name, given names". Empty if the list has not been checked against the paper."""

    @property
    def url(self) -> str:
        return f"https://arxiv.org/abs/{self.arxiv_id}"


LINES_PAPERS = (
    Paper("2604.07226", "Neural network interpolators for Wilson loops"),
    Paper(
        "2602.02436",
        "Wilson loops with neural networks",
        ("Bellscheidt, Verena", "Brambilla, Nora", "Kronfeld, Andreas S.", "Mayer-Steudte, Julian"),
    ),
)
SHIFTS_PAPERS = (
    Paper(
        "2309.00600",
        "Signal-to-noise improvement through neural network contour deformations for 3D SU(2) lattice gauge theory",
        ("Detmold, William", "Kanwar, Gurtej", "Lin, Yin", "Shanahan, Phiala E.", "Wagman, Michael L."),
    ),
)


def format_bibtex(config: ModelConfig, papers: Iterable[Paper], version: str | None = None) -> str:
    """Return an entry for each of `papers`, and one for wilsonzoo at `version` that names the model of `config`."""
    notes = [f"Version {version}"] if version else []
    notes.append("Model " + config.name.replace("_", r"\_"))
    if weights_hash := config.sha256.get("model.safetensors"):
        notes.append(f"Weights with sha256 {weights_hash:.12}")
    software = {"author": f"{{{SOFTWARE_AUTHOR}}}", "title": f"{{{SOFTWARE_TITLE}}}", "note": ". ".join(notes)}
    return "\n\n".join([*map(_format_paper, papers), _format_entry("wilsonzoo", software)])


def _format_paper(paper: Paper) -> str:
    key = f"arXiv:{paper.arxiv_id}"
    # BibTeX sorts an entry without authors by its `key` field.
    fields = {"author": " and ".join(paper.authors)} if paper.authors else {"key": key}
    fields |= {"title": f"{{{paper.title}}}", "year": f"20{paper.arxiv_id[:2]}", "eprint": paper.arxiv_id}
    fields |= {"archivePrefix": "arXiv", "primaryClass": "hep-lat", "url": paper.url}
    comment = "" if paper.authors else f"% Add the authors from {paper.url}\n"
    return comment + _format_entry(key, fields)


def _format_entry(key: str, fields: Mapping[str, str]) -> str:
    return "\n".join([f"@misc{{{key},", *(f"  {name} = {{{value}}}," for name, value in fields.items()), "}"])
