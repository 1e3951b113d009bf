"""The check of a stored model on its first use of a GPU, so that a miscompiled kernel cannot go unnoticed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from wilsonzoo.errors import DeviceError
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.store.limits import TEST_VECTOR
from wilsonzoo.store.model_directory import ModelDirectory
from wilsonzoo.store.test_vector import LINKS, compute_test_outputs, compute_test_vector, read_test_vector
from wilsonzoo.store.verification import TOLERANCE, compare_outputs


@dataclass
class DeviceVerifier:
    """Runs the test vector of the model in `directory` once on each device, and raises `DeviceError` if it fails."""

    directory: ModelDirectory
    load_model: Callable[[torch.device], Interpolator | ShiftFields]
    """Returns a new copy of the stored model on a device, since the caller's copy may have other weights by now."""
    verified_devices: set[torch.device] = field(default_factory=lambda: {torch.device("cpu")})

    def __call__(self, device: torch.device) -> None:
        if device in self.verified_devices:
            return
        model = self.load_model(device)
        config = self.directory.config
        expected = (
            read_test_vector(self.directory, model) if TEST_VECTOR in config.sha256 else compute_test_vector(model)
        )
        links = expected.pop(LINKS)
        check = compare_outputs("test vector", compute_test_outputs(model, links), expected)
        if not check.passed:
            deviation = "is not finite" if check.deviation is None else f"deviates by {check.deviation:.1e}"
            raise DeviceError(
                f"{config.name} fails its test vector on {device}: {check.worst!r} {deviation} "
                f"(tolerance {TOLERANCE}). Use the CPU, and report the GPU model and the driver version"
            )
        self.verified_devices.add(device)
