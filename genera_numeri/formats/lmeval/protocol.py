"""The settings of a run that move its scores and are no part of the model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from genera_numeri.formats.lmeval.results import Results
from genera_numeri.formats.lmeval.table import number_of, short_hash

_SEEDS = ("random_seed", "numpy_seed", "torch_seed", "fewshot_seed")
_GENERATION = ("do_sample", "temperature", "top_p", "top_k", "max_gen_toks", "until")
_PROMPTING = ("add_bos_token", "enable_thinking", "think_end_token")


def _text(value: object) -> str:
    """One spelling for a setting, whichever version wrote it: 0.0 is 0 and True is true."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, str):
        return value.lower() if value in ("True", "False") else value
    return "none" if value is None else json.dumps(value, sort_keys=True)


def generation_protocol(settings: Mapping[str, Any] | None) -> dict[str, str]:
    """A setting that is left out reads "default", so that it differs from one that is given."""
    if settings is None:
        return {}
    others = {name: value for name, value in settings.items() if name not in _GENERATION}
    named = {name: _text(settings.get(name, "default")) for name in _GENERATION}
    return named | {"other_generation": _text(others or None)}


def partial(results: Results, task: str) -> str | None:
    """How much of the task was asked, if not all of it."""
    asked, whole = results.size(task), results.get("n-samples", task, "original")
    if asked is not None and type(whole) is int:
        return f"{asked:,} of {whole:,} questions" if asked < whole else None
    limit = number_of(results.get("config", "limit"))
    return f"--limit {_text(limit)}" if limit else None


def protocol_of(results: Results, task: str) -> dict[str, str]:
    """Only what the file shows: a setting that its version did not record is left out."""
    config, own = results.table("config"), results.table("configs", task)
    shots = results.get("n-shot", task), own.get("num_fewshot"), config.get("num_fewshot")
    shown = {
        "num_fewshot": next((count for count in shots if count is not None), None),
        "task_version": results.get("versions", task),
        "harness_version": results.get("lm_eval_version"),
        "split": own.get("test_split") or own.get("validation_split"),
        "repeats": own.get("repeats"),
        # vLLM's backend cuts a prompt to fit it.
        "max_model_len": results.model_arguments.get("max_model_len"),
        **{name: config.get(name) for name in _SEEDS},
    }
    if own.get("output_type") == "loglikelihood_rolling":
        # It sets the window of a perplexity. Elsewhere it is a property of the model.
        shown["max_length"] = results.get("max_length")
    settings = {name: value for name, value in shown.items() if value is not None}
    if "limit" in config:
        settings["limit"] = config["limit"] if partial(results, task) else None
    if "chat_template" in results.document:
        settings["chat_template"] = results.get("chat_template") is not None
        settings["fewshot_as_multiturn"] = bool(results.get("fewshot_as_multiturn"))
        system = results.get("system_instruction")
        settings["system_instruction"] = short_hash(str(system)) if system else None
    if "model_args" in config:
        settings |= {name: results.model_arguments.get(name, "default") for name in _PROMPTING}
    generation = None
    if own.get("output_type") in ("generate_until", "greedy_until"):
        generation = results.table("configs", task, "generation_kwargs")
        generation = generation | results.table("config", "gen_kwargs")
    return {name: _text(value) for name, value in settings.items()} | generation_protocol(
        generation
    )
