#!/usr/bin/env python3
"""Rebuild the models of the root study: SmolLM2-135M-Instruct, as F16 and in four quantizations.

Needs huggingface_hub, and llama-quantize from any llama.cpp build. Files that exist are kept.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
SOURCES = {
    "config.json": "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
    "model.safetensors": "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    "tokenizer_config.json": "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df",
}
TYPES = ("F16", "Q8_0", "Q4_K_M", "Q2_K", "TQ1_0")


class BuildError(Exception):
    """A step failed; the message says why and what to do."""


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while piece := stream.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()


def fetch(name: str, folder: Path | None) -> Path:
    """One file of the pinned revision, from `folder` or else the hub, with its hash checked."""
    path = folder / name if folder else download(name)
    if (found := sha256_of(path)) != SOURCES[name]:
        raise BuildError(
            f"{path} is not the file of revision {REVISION[:8]} (expected sha256 "
            f"{SOURCES[name]}, found {found}). Delete it and download it again."
        )
    return path


def download(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise BuildError("huggingface_hub is missing. Run: pip install huggingface_hub") from None
    try:
        return Path(hf_hub_download(REPO, name, revision=REVISION))
    except OSError as failure:
        raise BuildError(
            f"{name} of {REPO} cannot be downloaded: {failure}\n"
            "Check the network, or name a copy of the repository with --source."
        ) from None


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A path to write that becomes `path` at the end, so that a file that exists is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    print(f"{sha256_of(path)}  {path}", flush=True)


def read_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The tensors of a bfloat16 safetensors file, which that package cannot give to NumPy."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    for name in sorted(header.keys() - {"__metadata__"}):
        first, end = header[name]["data_offsets"]
        halves = data[start + first : start + end].view("<u2")
        # A bfloat16 is the upper half of a float32.
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(header[name]["shape"])


def interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates a head's row i with row i + half; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer: Any, tokenizer: dict[str, Any], settings: dict[str, Any]) -> None:
    from gguf import TokenType

    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [TokenType.CONTROL if t in special else TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_unk_token_id(ids[settings["unk_token"]])
    writer.add_pad_token_id(ids[settings["pad_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def convert(sources: dict[str, Path], target: Path) -> None:
    """Write the F16 GGUF. It holds no date, path or tool version, so its hash is fixed."""
    import gguf

    config, tokenizer, settings = (
        json.loads(sources[name].read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(REPO.partition("/")[2])
    writer.add_license("apache-2.0")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    add_shape(writer, config)
    add_tokenizer(writer, tokenizer, settings)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in read_tensors(sources["model.safetensors"]):
        heads = rotated.get(name.split(".")[-2])
        weights = interleave(stored, heads) if heads else stored
        # The engine computes norms, the only vectors here, in float32.
        typed = weights if weights.ndim == 1 else weights.astype(np.float16)
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight",))), typed)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def find_quantizer(engine: Path | None) -> str:
    if program := shutil.which("llama-quantize", path=engine):
        return str(Path(program).absolute())
    raise BuildError(
        f"llama-quantize is not in {engine or 'PATH'}. "
        "Name the bin folder of a llama.cpp build with --engine."
    )


def quantize(program: str, source: Path, target: Path, kind: str) -> None:
    command = [program, str(source.absolute()), str(target.absolute()), kind]
    run = subprocess.run(command, capture_output=True, check=False)
    if run.returncode or not target.exists():
        last = "\n".join(run.stderr.decode(errors="replace").splitlines()[-5:])
        raise BuildError(f"llama-quantize failed on {kind} with status {run.returncode}:\n{last}")


def build(out: Path, kinds: list[str], engine: Path | None, source: Path | None) -> None:
    paths = {kind: out / f"smollm2-135m-{kind}.gguf" for kind in TYPES}
    missing = [kind for kind in TYPES if kind in kinds and not paths[kind].exists()]
    quantized = [kind for kind in missing if kind != "F16"]
    # Before the download, so that a wrong folder costs no time.
    program = find_quantizer(engine) if quantized else ""
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "tokenizer.json").exists():
        with staged(out / "tokenizer.json") as partial:
            shutil.copyfile(fetch("tokenizer.json", source), partial)
    if missing and not paths["F16"].exists():
        with staged(paths["F16"]) as partial:
            convert({name: fetch(name, source) for name in SOURCES}, partial)
    for kind in quantized:
        with staged(paths[kind]) as partial:
            quantize(program, paths["F16"], partial, kind)
    if kept := [kind for kind in kinds if kind not in missing]:
        print(f"Already in {out}: {', '.join(kept)}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("out", type=Path, metavar="OUT", help="the folder for the models and tokenizer.json")
    add("--engine", type=Path, metavar="BIN_DIR", help="where llama-quantize is (default: PATH)")
    add("--source", type=Path, metavar="DIR", help=f"a copy of {REPO}, in place of the download")
    add("--only", nargs="+", choices=TYPES, default=list(TYPES), help="the types to make")
    given = parser.parse_args(arguments)
    try:
        build(given.out, given.only, given.engine, given.source)
    except (BuildError, OSError) as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
