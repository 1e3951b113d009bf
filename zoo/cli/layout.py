"""The options that describe gauge files without metadata, for every command that reads files."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from wilsonzoo.cli.options import split_extents

_HELP = {
    "axes": ".npy, HDF5: the array's axes, as mu,t,z,y,x.",
    "directions": ".npy, HDF5: the order along mu, as txyz. Default: xyzt.",
    "dataset": "HDF5: which of several fields to read.",
    "dims": "LIME: the extents x,y,z,t or x,y,t.",
    "group": "su2 or su3, to be checked against the links.",
}


def add_layout_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the layout options added. It receives them as a `FileLayout` in its parameter `layout`."""

    @wraps(command)
    def call_with_layout(**arguments: Any) -> None:
        from wilsonzoo.schemas.layout import FileLayout

        values = {key: arguments.pop(key) for key in _HELP}
        layout = FileLayout.parse(values | {"dims": values["dims"] and split_extents(values["dims"])}, "options")
        command(layout=layout, **arguments)

    parameters = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "layout"]
    for key, help_text in _HELP.items():
        option = Annotated[str | None, Option(help=help_text, rich_help_panel="Files without metadata")]
        parameters.append(inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    call_with_layout.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_with_layout.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call_with_layout
