"""Profiles: where the engine runs, and the flags and variables that put it there."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from genera_numeri.findings import InputError, did_you_mean, error, listing, usage
from genera_numeri.formats.job_record import Device
from genera_numeri.measure.engine import Engine, cpu


@dataclass(frozen=True)
class Profile:
    name: str
    backend: str
    device: str
    extra: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def flags(self) -> dict[str, str]:
        """With `-dev` the engine stops when the device is gone; `-ngl` alone only warns."""
        layers = {} if self.backend == "CPU" else {"-ngl": "999"}
        return {**layers, "-dev": self.device, **self.extra}


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("cpu", "CPU", "none"),
        Profile("vulkan", "Vulkan", "Vulkan0", {}, {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": "1"}),
        Profile("cuda", "CUDA", "CUDA0"),
        Profile("cuda-cpu-moe", "CUDA", "CUDA0", {"--n-cpu-moe": "99"}),
        Profile("rocm", "ROCm", "ROCm0"),
    )
}


def choose_profile(name: str | None, device: str | None, engine: Engine | None) -> Profile:
    """The named profile, or that of the named device, or that of the engine's first real GPU."""
    if name is not None and name not in PROFILES:
        remedy = did_you_mean(name, PROFILES)
        raise usage(f"there is no profile {name!r}", remedy)
    gpus = [one.name for one in engine.devices if one.gpu] if engine and not name else []
    candidates = [PROFILES[name]] if name else list(PROFILES.values())
    for wanted in [device] if device else gpus:
        for profile in candidates:
            if re.fullmatch(rf"{profile.backend}\d+", wanted):
                return replace(profile, device=wanted)
    if device:
        message = f"the device {device!r} does not go with {name or 'any profile'}"
        remedy = "Name a device such as Vulkan1, CUDA1 or ROCm1, with the profile of its kind."
        raise usage(message, remedy)
    return candidates[0]


def device_of(profile: Profile, engine: Engine) -> Device:
    if profile.backend == "CPU":
        return cpu()
    for device in engine.devices:
        if device.name == profile.device:
            return device
    raise InputError(
        error(
            "device-missing",
            f"the engine does not see the device of the {profile.name} profile",
            engine.folder,
            expected=profile.device,
            found=listing(device.name for device in engine.devices) or "only the CPU",
            remedy="Check the driver and the engine's backend, or pass --profile cpu.",
        )
    )
