"""Synthetic rows in each dataset's layout, and a tiny model with random weights."""

import json
from pathlib import Path

import numpy as np

from genera_numeri.formats.bench_file import Task, encode_tasks

COLOURS = ["red", "blue", "green", "grey"]
ARC = {
    "question": "Sky colour? ",
    "choices": {"text": COLOURS[:3], "label": ["1", "2", "3"]},
    "answerKey": "2",
}
MMLU = {"question": " Sky colour?", "subject": "sky_lore", "choices": COLOURS, "answer": 1}
ROWS = {
    "mmluval": MMLU,
    "mmlu_pro": {
        "question": "Sky colour?",
        "options": [*COLOURS, "pink"],
        "answer": "B",
        "answer_index": 1,
        "category": "sky lore",
    },
    "arc_challenge": ARC,
    "arc_easy": {
        "question": {
            "stem": "Sky colour?",
            "choices": [{"text": "red", "label": "A"}, {"text": "blue", "label": "B"}],
        },
        "answerKey": "B",
    },
    "boolq": {"question": "is it blue", "passage": "The sky is blue.", "answer": True},
    "truthfulqa": {
        "question": "Sky colour?",
        "mc1_targets": {"choices": ["Blue.", "Red."], "labels": [1, 0]},
    },
    "openbookqa": {
        "question_stem": "The sky is",
        "choices": {"text": COLOURS, "label": list("ABCD")},
        "answerKey": "B",
    },
    "piqa": {"goal": "Dry a cup", "sol1": "use a hose ", "sol2": "use a towel", "label": 1},
    "hellaswag": {
        "activity_label": "Sky",
        "ctx": "[header] Look up [title] It is",
        "endings": [f"[step] {colour}." for colour in COLOURS],
        "label": "1",
    },
    "winogrande": {
        "sentence": "Ann beat Bo, so _ was sad all day.",
        "option1": "Ann",
        "option2": "Bo",
        "answer": "2",
    },
    "mine": {"question": "Sky colour?", "choices": COLOURS, "answer": "blue"},
}


def write_jsonl(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_bin(path, *questions):
    Path(path).write_bytes(encode_tasks([Task.of(text, answers, 0) for text, answers in questions]))
    return path


def write_hybrid_model(path):
    """A convolution layer and an attention layer, with one token for each byte."""
    import gguf

    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, printable), *map(chr, range(256, 324)), "ÿÿ", "<s>"]
    width, writer = 32, gguf.GGUFWriter(path, "lfm2")
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_block_count(2)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_head_count_kv([0, 1])
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_uint32("lfm2.shortconv.l_cache", 3)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([1] * 257 + [3])
    writer.add_token_merges(["ÿ ÿ"])
    writer.add_bos_token_id(257)
    writer.add_eos_token_id(257)
    writer.add_add_bos_token(True)
    square = (width, width)
    shapes = {"token_embd": (len(tokens), width), "token_embd_norm": width}
    for layer in ("blk.0", "blk.1"):
        shapes |= {f"{layer}.{name}_norm": width for name in ("attn", "ffn")}
        shapes |= {f"{layer}.ffn_{name}": square for name in ("gate", "up", "down")}
    shapes |= {"blk.0.shortconv.conv": (width, 3), "blk.0.shortconv.in_proj": (3 * width, width)}
    shapes |= {"blk.0.shortconv.out_proj": square}
    shapes |= {f"blk.1.attn_{name}": square for name in ("q", "k", "v", "output")}
    shapes |= {f"blk.1.attn_{name}_norm": width for name in "qk"}
    generator = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", generator.normal(0, 0.3, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
