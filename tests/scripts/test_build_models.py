import hashlib
import importlib.util
import json
import os
from pathlib import Path

import gguf
import numpy as np
import pytest

from tests.conftest import ROOT, need

CONFIG = {
    "num_hidden_layers": 1,
    "max_position_embeddings": 16,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_theta": 100.0,
    "rms_norm_eps": 1e-5,
    "vocab_size": 3,
}


@pytest.fixture
def script():
    spec = importlib.util.spec_from_file_location("build_models", ROOT / "scripts/build_models.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def safetensors(tensors):
    """Small whole numbers are exact in bfloat16."""
    header, data = {}, b""
    for name, values in tensors.items():
        raw = values.astype("<f4").view("<u2")[..., 1::2].tobytes()
        span = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": span}
        data += raw
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


@pytest.fixture
def build(script, tmp_path):
    """Run the script on a synthetic model, in which each weight is the number of its row."""
    rows = np.repeat(np.arange(8), 8).reshape(8, 8)
    tensors = {f"model.layers.0.self_attn.{x}_proj.weight": rows[:4] for x in "kv"}
    tensors |= {"model.layers.0.self_attn.q_proj.weight": rows, "model.norm.weight": rows[3]}
    files = {
        "model.safetensors": safetensors(tensors),
        "config.json": CONFIG,
        "tokenizer.json": {
            "model": {"vocab": {"aa": 2, "<s>": 0, "a": 1}, "merges": ["a a"]},
            "added_tokens": [{"content": "<s>", "special": True}],
        },
        "tokenizer_config.json": {f"{x}_token": "<s>" for x in ("bos", "eos", "unk", "pad")}
        | {"chat_template": "{{ messages }}"},
    }
    for name, content in files.items():
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / name).write_bytes(data)
        script.SOURCES[name] = hashlib.sha256(data).hexdigest()
    start = [tmp_path / "out", "--source", tmp_path, "--engine", tmp_path]
    return lambda *kinds: script.main([*map(str, start), "--only", *kinds])


def quantizer(folder, body):
    (folder / "llama-quantize").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "llama-quantize").chmod(0o755)


def test_conversion(build, tmp_path):
    assert build("F16") == 0
    reader = gguf.GGUFReader(tmp_path / "out/smollm2-135m-F16.gguf")
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    assert tensors["blk.0.attn_q.weight"][:, 0].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert tensors["blk.0.attn_k.weight"][:, 0].tolist() == [0, 2, 1, 3]
    assert tensors["blk.0.attn_v.weight"][:, 0].tolist() == [0, 1, 2, 3]
    assert tensors["output_norm.weight"].dtype == np.float32
    assert reader.fields["tokenizer.ggml.tokens"].contents() == ["<s>", "a", "aa"]
    assert reader.fields["tokenizer.chat_template"].contents() == "{{ messages }}"


def test_files_that_exist_are_kept(build, tmp_path):
    quantizer(tmp_path, 'echo "$3" > "$2"')
    assert build("Q8_0") == 0
    quantizer(tmp_path, 'echo later > "$2"')
    assert build("Q8_0", "Q2_K") == 0
    assert (tmp_path / "out/smollm2-135m-Q8_0.gguf").read_text() == "Q8_0\n"
    assert (tmp_path / "out/smollm2-135m-Q2_K.gguf").read_text() == "later\n"


def test_a_failed_quantization_leaves_no_half_file(build, tmp_path, capsys):
    quantizer(tmp_path, 'echo half > "$2"; echo disk full >&2; exit 3')
    assert build("Q8_0") == 1
    assert capsys.readouterr().err == (
        "error: llama-quantize failed on Q8_0 with status 3:\ndisk full\n"
    )
    assert sorted(os.listdir(tmp_path / "out")) == ["smollm2-135m-F16.gguf", "tokenizer.json"]


def test_another_revision_is_refused(build, tmp_path, capsys):
    (tmp_path / "config.json").write_text("{}")
    assert build("F16") == 1
    assert "config.json is not the file of revision 12fd25f7" in capsys.readouterr().err
    assert os.listdir(tmp_path / "out") == ["tokenizer.json"]


def test_a_missing_quantizer_is_found_before_any_work(build, tmp_path, capsys):
    assert build("Q8_0") == 1
    assert "llama-quantize is not in" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_real_f16_file_has_the_documented_hash(script):
    model = Path(os.environ.get("GENERA_NUMERI_TEST_MODELS", ""), "smollm2-135m-F16.gguf")
    need(model.is_file(), "needs GENERA_NUMERI_TEST_MODELS")
    assert script.sha256_of(model) in (ROOT / "docs/engine.md").read_text()
