"""Transfer learning: shift fields that start from the weights of other models."""

from pathlib import Path

from wilsonzoo.errors import InputError
from wilsonzoo.schemas.recipe import Transfer
from wilsonzoo.schemas.shifts import Target
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.shifts.networks import DirectField
from wilsonzoo.store.loader import load, require_model_class
from wilsonzoo.trainers.parent_model import resolve_model_path


def check_has_windows(parent: ShiftFields) -> None:
    """Raise `InputError` unless a training can start from the fields of `parent`."""
    if not parent.spec.window:
        raise InputError(f"{parent.config.name} has no windows to start from: double it with a recipe's `transfer`")


def copy_window_fields(model: ShiftFields, parent: ShiftFields) -> None:
    """Set each field of `model` to that of `parent` for the same loop, which is resized if `parent` lacks the loop."""
    check_has_windows(parent)
    name = parent.config.name
    actual, expected = (
        spec.model_dump(include={"group", "base", "tree", "window"}) | {"dimensions": len(spec.dims)}
        for spec in (model.spec, parent.spec)
    )
    for key, value in expected.items():
        if actual[key] != value:
            raise InputError(f"the model starts from {name}, so it too must have {key} = {value}, not {actual[key]}")
    for loop, field in zip(model.spec.loops, model.fields.values(), strict=True):
        assert isinstance(field, DirectField)
        field.assign_shifts(parent.shifts(Target(loop)))


def transfer_weights(model: ShiftFields, transfer: Transfer, recipe_directory: Path) -> int:
    """Copy the weights that `transfer` names into `model`. Return the number of stages that need no training."""

    def load_shift_fields(name: str) -> ShiftFields:
        loaded = load(resolve_model_path(name, recipe_directory))
        source = require_model_class(loaded, ShiftFields, "`transfer` needs a model of shift fields")
        actual = source.spec.decoders
        expected = model.spec.decoders
        if actual and expected and actual.channels != expected.channels:
            raise InputError(
                f"transfer: the decoders of {name} have {actual.channels} channels, expected {expected.channels}"
            )
        return source

    parent = load_shift_fields(transfer.fields)
    for key, value in parent.spec.model_dump(exclude={"decoders", "beta"}).items():
        if value != (expected_value := model.spec.model_dump()[key]):
            raise InputError(f"transfer: {transfer.fields} has {key} = {value}, but the model has {expected_value}")
    if model.spec.doublings <= parent.spec.doublings:
        raise InputError(
            f"transfer: the model needs more decoders than the {parent.spec.doublings} of {transfer.fields},"
            f" got {model.spec.doublings}"
        )
    model.load_state_dict(parent.state_dict(), strict=False)
    decoder_source = load_shift_fields(transfer.decoder) if transfer.decoder else parent
    if transfer.decoder and not decoder_source.spec.decoders:
        raise InputError(f"transfer: {transfer.decoder} has no decoder")
    if decoder_source.spec.decoders:
        model.decoders[parent.spec.doublings].load_state_dict(decoder_source.decoders[-1].state_dict())
    return parent.spec.doublings + 1
