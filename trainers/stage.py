"""The interface between the training loop and a method."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import nn

from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.recipe import Schedule
from wilsonzoo.trainers.data import ConfigurationSource
from wilsonzoo.trainers.metrics import StepMetrics


@dataclass(frozen=True)
class Stage:
    """A sequence of training steps with its own weights, configurations and optimiser."""

    schedule: Schedule
    trained: nn.Module
    source: ConfigurationSource
    start: Callable[[], None]
    """Sets the initial weights. It is not called when the stage resumes."""
    backpropagate: Callable[[GaugeField, int], StepMetrics]
    """Takes a configuration and the index of the step, and leaves clipped gradients in the weights."""
    inserts: bool = field(default=False, kw_only=True)
    """Whether the stage begins with a new layer."""
