"""The models that a recipe starts from."""

from pathlib import Path

from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.schemas.base import format_suggestion
from wilsonzoo.schemas.channels import list_field_labels
from wilsonzoo.schemas.lines import Layer, LinesSpec
from wilsonzoo.store.address import is_hub_address
from wilsonzoo.store.loader import Model, require_model_class
from wilsonzoo.store.model_directory import list_bundled_models


def resolve_model_path(model: PathName, directory: Path = Path()) -> str:
    """Return `model` as a bundled name, a Hub address or an absolute path. A relative path starts at `directory`."""
    if is_hub_address(model) or model in list_bundled_models():
        return str(model)
    path = directory / Path(model).expanduser()
    if not path.is_dir():
        raise InputError(
            f"{path} is no directory, and no bundled model; {format_suggestion(str(model), list_bundled_models())}"
        )
    return str(path.absolute())


def require_tunable_model(model: Model) -> Interpolator:
    """Return `model` if it is an interpolator with weights, and raise `InputError` otherwise."""
    interpolator = require_model_class(model, Interpolator, "an interpolator starts from another interpolator")
    if interpolator.spec.classical:
        raise InputError(f"{model.config.name} is a classical operator, and has no weights to start from")
    return interpolator


def check_extends_parent(spec: LinesSpec, parent: Interpolator) -> None:
    """Raise `InputError` unless a network of `spec` can start from the weights of `parent`.

    The smearing may differ if it gives as many inputs of each kind, and further layers may follow the parent's.
    """
    prefix = f"the model starts from {parent.config.name}, so"
    architecture = _describe_architecture(spec)
    for key, expected in _describe_architecture(parent.spec).items():
        if expected != architecture.get(key):
            raise InputError(f"{prefix} it too must have {key} = {expected}, not {architecture.get(key)}")
    for key in ("layers", "trunk"):
        layers: tuple[Layer, ...] = getattr(spec, key)
        parent_layers: tuple[Layer, ...] = getattr(parent.spec, key)
        if layers[: len(parent_layers)] != parent_layers:
            expected = [layer.model_dump(exclude_none=True) for layer in parent_layers]
            raise InputError(f"{prefix} it too must have {key} = {expected}, before any further ones")
        width = parent_layers[-1].width if parent_layers else parent.spec.width
        added_labels = [set(list_field_labels(layer.width)) for layer in layers[len(parent_layers) :]]
        if added_labels and not added_labels[-1] == set.intersection(*added_labels) == set(list_field_labels(width)):
            raise InputError(f"{prefix} further `{key}` must be at least as wide as {width}, and the last as wide")


def _describe_architecture(spec: LinesSpec) -> dict[str, object]:
    """Return the properties of `spec` that must equal its parent's, by their names in an error message."""
    inputs = spec.inputs.model_dump(exclude={"base", "staple_weight", "trunk"})
    counts = {
        f"as many {key}": len(inputs.pop(key)) for key in ("lines", "staples", "links", "clovers") if key in inputs
    }
    dimension_count = len(spec.dims or ())
    return {"group": spec.group, "weights": spec.weights, "inputs": inputs, "dimensions": dimension_count, **counts}
