"""The state of an unfinished training, in one safetensors file."""

from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from wilsonzoo.errors import InputError
from wilsonzoo.files import write_atomically
from wilsonzoo.schemas.recipe import Recipe
from wilsonzoo.schemas.run import CheckpointHeader
from wilsonzoo.store.tensors import to_serializable_tensor
from wilsonzoo.trainers.data import ConfigurationSource
from wilsonzoo.trainers.metrics import StepMetrics

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class TrainingState:
    """The progress of a training. `trained_on` lists the fingerprints of the training files."""

    recipe: Recipe
    model: nn.Module
    trained_on: tuple[str, ...]
    history: list[StepMetrics] = field(default_factory=list)
    """The metrics of each completed step."""
    seconds: float = 0.0
    _pending_state: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """The restored state of the source and the optimiser, until their stage resumes."""

    def save_checkpoint(self, path: Path, optimiser: torch.optim.Optimizer, source: ConfigurationSource) -> None:
        """Write this state, and that of `optimiser` and `source`, to `path` atomically."""
        groups = {
            "model": self.model.state_dict(),
            "source": source.get_state(),
            "history": {"losses": torch.tensor([metrics.to_row() for metrics in self.history], dtype=torch.float64)},
            **{f"optimiser{index}": moments for index, moments in optimiser.state_dict()["state"].items()},
        }
        tensors = {
            f"{group}/{name}": to_serializable_tensor(tensor)
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = CheckpointHeader(recipe=self.recipe, trained_on=self.trained_on, seconds=self.seconds)
        write_atomically(path, safetensors.torch.save(tensors, {"header": header.model_dump_json()}))

    def load_checkpoint(self, path: Path) -> None:
        """Restore the weights, history and time from `path`, which must be of the same recipe and files."""
        try:
            with safe_open(path, "pt") as file:
                header = CheckpointHeader.parse((file.metadata() or {}).get("header", "").encode(), path)
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/")
                    self._pending_state.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise InputError(f"{path}: {error}") from None
        if (header.recipe, header.trained_on) != (self.recipe, self.trained_on):
            raise InputError(f"{path} belongs to another recipe or other files: choose another directory, or remove it")
        self.model.load_state_dict(self._pending_state.pop("model"))
        self.history = [StepMetrics.from_row(row) for row in self._pending_state.pop("history")["losses"].tolist()]
        self.seconds = header.seconds

    def resume_source(self, source: ConfigurationSource) -> None:
        source.restore_state(self._pending_state.pop("source"))

    def resume_optimiser(self, optimiser: torch.optim.Optimizer) -> None:
        moments = {int(group.removeprefix("optimiser")): members for group, members in self._pending_state.items()}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
