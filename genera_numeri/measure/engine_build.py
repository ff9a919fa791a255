"""Building llama.cpp with CMake, offline, into a folder that can be moved."""

from __future__ import annotations

import json
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from genera_numeri.files import Progress, sha256_of, worker_count, write_files
from genera_numeri.findings import (
    Finding,
    InputError,
    UsageError,
    did_you_mean,
    error,
    gathering,
    warning,
)
from genera_numeri.measure.engine_source import (
    Revision,
    Source,
    copy_source,
    environment_without_git,
    parse_commit,
    read_source,
    revision_of,
)

BACKENDS = {"cpu": None, "vulkan": "GGML_VULKAN", "cuda": "GGML_CUDA", "hip": "GGML_HIP"}
PROGRAMS = ("llama-perplexity", "llama-bench", "llama-server", "llama-quantize")

_NEEDS = {
    "cpu": "a C++17 compiler",
    "vulkan": "a C++17 compiler, the Vulkan headers and loader, SPIR-V headers and glslc",
    "cuda": "the CUDA toolkit, and a GPU here or else --define CMAKE_CUDA_ARCHITECTURES=N",
    "hip": "ROCm, with HIPCXX and HIP_PATH set",
}
_FIXED = {
    "CMAKE_BUILD_TYPE": "Release",
    # Each program then holds its libraries: it can be moved, and its hash covers all its code.
    "BUILD_SHARED_LIBS": "OFF",
    "GGML_METAL": "OFF",
    "LLAMA_BUILD_TESTS": "OFF",
    # Nothing is downloaded. The names changed over time, and CMake ignores those it does not know.
    "FETCHCONTENT_FULLY_DISCONNECTED": "ON",
    "LLAMA_CURL": "OFF",
    "LLAMA_OPENSSL": "OFF",
    "LLAMA_BUILD_UI": "OFF",
    "LLAMA_BUILD_WEBUI": "OFF",
    "LLAMA_USE_PREBUILT_UI": "OFF",
    "LLAMA_USE_PREBUILT_WEBUI": "OFF",
}
_WORK = ".work-"
_STEP = re.compile(rb"\[ *(\d+)(?:/(\d+)|%)\]")
_FAULT = re.compile(r"CMake Error|\berror\b ?\w*:|No space left|Killed", re.IGNORECASE)


@dataclass(frozen=True)
class BuildPlan:
    source: Source
    revision: Revision
    backend: str
    out: Path
    flags: tuple[str, ...]
    programs: tuple[str, ...]
    jobs: int

    def commands(self, work: Path) -> tuple[list[str], list[str]]:
        """To configure and to compile the copy of the source in `work`."""
        build = str(work / "build")
        generator = ["-G", "Ninja"] if shutil.which("ninja") else []
        options = ["--config", "Release", "--parallel", str(self.jobs)]
        return (
            ["cmake", "-S", str(work / "source"), "-B", build, *generator, *self.flags],
            ["cmake", "--build", build, *options, "--target", *self.programs],
        )

    def record(self) -> dict[str, Any]:
        """What engine.json says, but for the hashes of the programs."""
        return {
            "format": 1,
            "commit": self.revision.commit,
            "modified": self.revision.modified,
            "backend": self.backend,
            "flags": list(self.flags),
            "patch_sha256": self.source.patch.sha256,
        }


def plan_build(
    folder: Path,
    backend: str,
    out: Path,
    *,
    commit: str | None = None,
    jobs: int | None = None,
    defines: Sequence[str] = (),
) -> BuildPlan:
    """Make every check that needs no compiler. Nothing is written."""
    flags = _flags(backend, defines)
    commit = parse_commit(commit)
    source = read_source(folder)
    findings = _check_out(folder, out)
    # CMake would only warn, and build for the CPU.
    if (option := BACKENDS[backend]) and option not in source.options:
        message = f"this version has no CMake option {option}"
        remedy = "Check out a later commit, or choose another backend."
        findings.append(error("backend-unsupported", message, folder, remedy=remedy))
    with gathering(findings):
        revision = revision_of(folder, commit)
    if findings:
        raise InputError(*findings)
    extra = ("llama-gguf-hash",) if (folder / "examples" / "gguf-hash").is_dir() else ()
    return BuildPlan(
        source, revision, backend, out, flags, PROGRAMS + extra, jobs or worker_count()
    )


def run_build(plan: BuildPlan, progress: Progress | None = None) -> dict[str, Any]:
    """Build into `bin` under `plan.out`, and return its engine.json. A failure leaves the log."""
    if not shutil.which("cmake"):
        remedy = f"Install CMake and {_NEEDS[plan.backend]}."
        raise InputError(error("cmake-missing", "cmake is not on PATH", remedy=remedy))
    try:
        plan.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=_WORK, dir=plan.out, ignore_cleanup_errors=True
        ) as name:
            work = Path(name).resolve()
            copy_source(plan.source, plan.revision, work / "source")
            with (plan.out / "build.log").open("wb", buffering=0) as log:
                for step, command in zip(
                    ("configure", "compile"), plan.commands(work), strict=True
                ):
                    if status := _run(command, work, log, progress):
                        raise InputError(_failure(plan, step, status, work))
            return _publish(plan, work)
    except OSError as failure:
        message = f"the build cannot go on: {failure.strerror or failure}"
        remedy = "Check the permissions and the free space."
        place = failure.filename or plan.out
        raise InputError(error("build-failed", message, place, remedy=remedy)) from None


def check_start(plan: BuildPlan) -> list[Finding]:
    """Warnings only: a cluster's login node builds for devices whose drivers it may lack."""
    program = plan.out.absolute() / "bin" / PROGRAMS[0]
    try:
        run = subprocess.run([program, "--version"], capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        remedy = "Run it with --version to see why."
        return [warning("engine-does-not-start", "it does not run here", program, remedy=remedy)]
    if (commit := plan.revision.commit[:7]).encode() in run.stdout + run.stderr:
        return []
    message = f"its --version does not name the commit {commit}"
    remedy = "Take the commit from engine.json, not from its logs."
    return [warning("engine-commit-unreported", message, program, remedy=remedy)]


def _flags(backend: str, defines: Sequence[str]) -> tuple[str, ...]:
    if backend not in BACKENDS:
        remedy = did_you_mean(backend, BACKENDS)
        raise UsageError(error("bad-backend", f"there is no backend {backend!r}", remedy=remedy))
    chosen = {o: "ON" if name == backend else "OFF" for name, o in BACKENDS.items() if o} | _FIXED
    for define in defines:
        if not (parts := re.fullmatch(r"(\w+)(?::\w+)?=.*", define)):
            message, remedy = f"--define {define!r} is not NAME=VALUE", "For one: GGML_NATIVE=OFF."
            raise UsageError(error("bad-define", message, remedy=remedy))
        if parts[1] in chosen:
            message = f"--define cannot change {parts[1]}, which this command sets"
            raise UsageError(error("bad-define", message, remedy="Leave it out."))
    return (*(f"-D{name}={value}" for name, value in chosen.items()), *(f"-D{d}" for d in defines))


def _check_out(source: Path, out: Path) -> list[Finding]:
    remedy = "Name another folder with --out."
    if out.resolve().is_relative_to(source.resolve()):
        message = "the output folder is inside the source, which must stay unchanged"
    elif out.exists() and not out.is_dir():
        message = "the output folder is a file"
    elif (out / "bin").exists() or (out / "engine.json").exists():
        message = "the output folder holds a bin or an engine.json, which are never replaced"
        remedy = "Remove them, or name another folder with --out."
    else:
        return []
    return [error("out-unusable", message, out, remedy=remedy)]


def _run(command: list[str], work: Path, log: BinaryIO, progress: Progress | None) -> int:
    environment = environment_without_git()
    # ggml asks Git too, and must not find a repository around the output folder.
    environment["GIT_CEILING_DIRECTORIES"] = str(work)
    # The work folder's name is new each time; this lets ccache recognise the same files.
    environment["CCACHE_BASEDIR"] = str(work)
    log.write(f"$ {shlex.join(command)}\n".encode("utf-8", "surrogateescape"))
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as child:
        for line in child.stdout or ():
            log.write(line)
            if progress and (step := _STEP.match(line)):
                progress(int(step[1]), int(step[2] or 100))
    return child.returncode


def _failure(plan: BuildPlan, step: str, status: int, work: Path) -> Finding:
    """The first error of the log; the later ones mostly follow from it."""
    log = plan.out / "build.log"
    lines = log.read_bytes().decode(errors="replace").split("\n")
    first = next((i for i, line in enumerate(lines) if _FAULT.search(line)), None)
    cause = f"status {status}"
    if first is not None:
        # CMake gives the place on one line and the reason on the next.
        said = (
            lines[first + 1 : first + 3] if lines[first].rstrip().endswith(":") else [lines[first]]
        )
        cause = " ".join(" ".join(said).replace(f"{work / 'source'}/", "").split())[:300].rstrip(
            "."
        )
    remedy = f"The {plan.backend} backend needs {_NEEDS[plan.backend]}."
    if step == "compile":
        remedy = "Read the log from there; if memory ran out, lower --jobs."
    line = None if first is None else first + 1
    return error("build-failed", f"CMake could not {step}: {cause}", log, line, remedy=remedy)


def _publish(plan: BuildPlan, work: Path) -> dict[str, Any]:
    staged, built = work / "bin", work / "build" / "bin"
    staged.mkdir()
    for name in plan.programs:
        # Generators with several configurations add a folder, and Windows an extension.
        program = shutil.which(name, path=built) or shutil.which(name, path=built / "Release")
        if not program:
            message, remedy = f"CMake made no {name}", "Check out a later commit."
            raise InputError(error("build-failed", message, plan.out / "build.log", remedy=remedy))
        shutil.move(program, staged)
    record = plan.record() | {"programs": {p.name: sha256_of(p) for p in sorted(staged.iterdir())}}
    # The record is written last, so that it marks a build that is whole.
    staged.rename(plan.out / "bin")
    write_files({plan.out / "engine.json": json.dumps(record, indent=2) + "\n"})
    return record
