"""Commands that check, describe and share models."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

from wilsonzoo.cli.options import AsJson, Device, Model
from wilsonzoo.cli.terminal import print_json, print_message, print_table

if TYPE_CHECKING:
    from wilsonzoo.workflows.sharing import Publication

app = Typer()

Tag = Annotated[str | None, Option(help="A name for this version, as v1. It can never be moved.")]
Public = Annotated[bool, Option("--public", help="Publish for everyone. By default the repository is private.")]
DryRun = Annotated[bool, Option("--dry-run", help="Verify, and list the files to upload, without contacting the Hub.")]


@app.command()
def verify(model: Model, device: Device = "cpu", as_json: AsJson = False) -> None:
    """Check a model's hashes, test vector and gauge covariance on a device. Exit status 1 means that it differs."""
    from wilsonzoo.store.verification import TOLERANCE
    from wilsonzoo.workflows.verify import verify

    checks = verify(model, device)
    if as_json:
        print_json([{**check._asdict(), "tolerance": TOLERANCE, "passed": check.passed} for check in checks])
    else:
        rows = [("sha256 of the files", "ok", "", "")]
        for check in checks:
            deviation = "not finite" if check.deviation is None else f"{check.deviation:.1e}"
            rows.append((check.name, "ok" if check.passed else "FAILED", deviation, check.worst))
        header = "check", "result", f"relative deviation (limit {TOLERANCE:.0e})", "largest in"
        print_table(header, rows, f"{model} on {device}")
    if not all(check.passed for check in checks):
        raise Exit(1)


@app.command()
def card(
    model: Model,
    license: Annotated[str | None, Option(help="The Hub's identifier of a licence, as mit or cc-by-4.0.")] = None,
    description: Annotated[str | None, Option(help="What the model is for.")] = None,
    new_test_vector: Annotated[
        bool, Option("--new-test-vector", help="Replace the test vector, after a deliberate change to the spec.")
    ] = False,
) -> None:
    """Regenerate a model's card from its config, and write its test vector if it has none."""
    from wilsonzoo.store.limits import CARD
    from wilsonzoo.workflows.update_model import update_stored_model

    values = {"license": license and license.lower(), "description": description}
    updates = {key: value for key, value in values.items() if value is not None}
    directory = update_stored_model(model, new_test_vector=new_test_vector, **updates)
    print_message(f"Wrote {directory.path / CARD}")


@app.command()
def publish(
    model: Model,
    repo: Annotated[str, Argument(help="The repository on the Hub, as org/name.")],
    tag: Tag = None,
    public: Public = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Verify a model, and upload it with its card to the Hub in one commit."""
    from wilsonzoo.workflows.sharing import publish

    _print_publications([publish(model, repo, tag=tag, public=public, dry_run=dry_run)], as_json)


@app.command()
def publish_catalog(
    organisation: Annotated[str, Argument(help="The owner of the repositories on the Hub.")],
    tag: Tag = None,
    public: Public = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Publish every bundled model, each in a repository of its name."""
    from wilsonzoo.workflows.sharing import publish_catalog

    _print_publications(publish_catalog(organisation, tag=tag, public=public, dry_run=dry_run), as_json)


@app.command()
def pull(
    model: Annotated[str, Argument(help="hf://org/repo or hf://org/repo@revision.")],
    out: Annotated[Path | None, Option("--out", "-o", help="A directory to copy the model to.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a model into the cache, or a directory, for a node without a network."""
    from wilsonzoo.workflows.sharing import pull

    directory = pull(model, out)
    if as_json:
        print_json({"address": directory.commit and str(directory.commit), "path": str(directory.path)})
    else:
        print_message(f"{directory.commit or model} is in {directory.path}")


@app.command()
def schema(out: Annotated[Path, Option("--out", "-o", help="The output directory.")] = Path()) -> None:
    """Write the JSON Schemas of recipes, specs and configs, for editors."""
    from wilsonzoo.workflows.schemas import write_schemas

    print_message("Wrote " + ", ".join(map(str, write_schemas(out))))


@app.command(hidden=True)
def pages(context: Context, docs_directory: Annotated[Path, Argument(help="The site's source directory.")]) -> None:
    """Write the site's catalogue and reference. Only files that this command generated are replaced."""
    from wilsonzoo.store.model_directory import find_config, list_bundled_models
    from wilsonzoo.workflows.site.pages import write_pages

    write_pages(
        docs_directory, context.find_root().command, {name: find_config(name) for name in list_bundled_models()}
    )


def _print_publications(publications: Sequence["Publication"], as_json: bool) -> None:
    if as_json:
        print_json([publication._asdict() for publication in publications])
        return
    for publication in publications:
        visibility = "public" if publication.public else "private"
        status = f"is published as commit {publication.commit}" if publication.commit else "would get these files"
        print_table(("file", "bytes"), publication.files.items(), f"{publication.address} ({visibility}) {status}")
