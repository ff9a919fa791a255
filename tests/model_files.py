"""Small synthetic model files: written by the `gguf` package, or byte by byte when faulty."""

import json
import os
import struct
from pathlib import Path

import gguf
import numpy as np

from tests.conftest import need


def weights(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def write_gguf(path, tensors, prepare=None, **options):
    """`tensors` maps names to arrays, or to (bytes of quantized rows, type)."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "llama", **options)
    if prepare:
        prepare(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def q8(array):
    kind = gguf.GGMLQuantizationType.Q8_0
    return gguf.quants.quantize(array, kind), kind


def string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def raw_gguf(tensors, keys=(), offsets=None, version=3):
    """`tensors` is a list of (name, dimensions, type id, data); `keys` are encoded already."""
    head = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys)) + b"".join(keys)
    body = b""
    for index, (name, shape, kind, data) in enumerate(tensors):
        offset = offsets[index] if offsets else len(body)
        head += string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        body += data + bytes(-len(data) % 32)
    return head + bytes(-len(head) % 32) + body


def raw_safetensors(header, data):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def real_model(kind):
    path = Path(os.environ.get("GENERA_NUMERI_TEST_MODELS", ""), f"smollm2-135m-{kind}.gguf")
    need(path.is_file(), "needs the models in GENERA_NUMERI_TEST_MODELS")
    return path


def program(name):
    path = Path(os.environ.get("GENERA_NUMERI_TEST_ENGINE", ""), name)
    need(path.is_file(), f"needs {name} in GENERA_NUMERI_TEST_ENGINE")
    return path
