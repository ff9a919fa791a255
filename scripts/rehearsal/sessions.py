"""The logs with no per-question rows: speeds, served requests and KL divergence."""

from __future__ import annotations

import json

import numpy as np
from cast import CUDA_STALE, DAMAGE, LAUNCH, NOTICE, REFERENCE, Bundle, banner, model_file
from generative import SIZES

RELEASED = ("XS", "S", "M")
_REPEATS = 5
_CHUNKS, _TOKENS_A_CHUNK = 40, 255
_RANKS = (100, 99.9, 99.0, 95.0, 90.0, 75.0, 50, 25.0, 10.0, 5.0, 1.0, 0.1, 0)
_RANK_NAMES = {100: "Maximum", 50: "Median ", 0: "Minimum"}


def write(bundle: Bundle) -> None:
    bundle.log("logs/bench/teacher/server.log", _server_log(bundle))
    for model in DAMAGE:
        tests = [_bench_test(bundle, model, *test) for test in ((512, 0), (0, 128))]
        bundle.write(f"logs/bench/{model}/speed.json", json.dumps(tests, indent=2))
    for model in RELEASED:
        for mode in ("plain", "draft"):
            for i in range(_REPEATS):
                response = json.dumps(_response(bundle, model, mode, i))
                bundle.write(f"logs/bench/{model}/mtp/{mode}/response_{i}.json", response)
    for model in (*RELEASED, "Q2_K", "IQ2_XXS"):
        bundle.log(f"logs/forge/c4/kld_{model}.log", _divergence_log(bundle, model))


def _speed(model: str) -> float:
    return 30 + 20 * min(DAMAGE[model], 1.5)


def _bench_test(bundle: Bundle, model: str, prompt: int, generated: int) -> dict:
    noise = bundle.rng("speed", model, str(prompt)).normal(1, 0.01, _REPEATS)
    times = np.rint(1e9 * (prompt + generated) / (_speed(model) * (12 if prompt else 1) * noise))
    rates = 1e9 * (prompt + generated) / times
    return {
        "build_commit": LAUNCH,
        "build_number": 1,
        "cpu_info": NOTICE,
        "backends": "Vulkan",
        "model_filename": model_file(model),
        "model_type": f"synthetic {model}",
        "n_ubatch": 512,
        "n_gpu_layers": 999,
        "n_prompt": prompt,
        "n_gen": generated,
        "n_depth": 0,
        "avg_ns": int(times.mean()),
        "stddev_ns": int(times.std(ddof=1)),
        "avg_ts": round(rates.mean(), 6),
        "stddev_ts": round(rates.std(ddof=1), 6),
        "samples_ns": [int(time) for time in times],
        "samples_ts": [float(f"{rate:.6g}") for rate in rates],
    }


def _response(bundle: Bundle, model: str, mode: str, number: int) -> dict:
    rng, tokens = bundle.rng("mtp", model, mode, str(number)), 256
    rate = _speed(model) * rng.normal(1.25 if mode == "draft" else 1, 0.02)
    timings = {
        "prompt_n": 30,
        "prompt_ms": 60.0,
        "prompt_per_second": 500.0,
        "predicted_n": tokens,
        "predicted_ms": round(1000 * tokens / rate, 3),
        "predicted_per_second": rate,
    }
    if mode == "draft":
        timings |= {"draft_n": 160, "draft_n_accepted": int(rng.binomial(160, 0.6))}
    return {"content": NOTICE, "model": model_file(model), "stop": True, "timings": timings}


def _server_log(bundle: Bundle) -> list[str]:
    """One server answers GSM8K and then IFEval, and its log does not say where one ends."""
    rng, lines = bundle.rng("server"), banner(REFERENCE, LAUNCH)
    lengths = [
        *rng.integers(40, 260, bundle.size(SIZES["gsm8k"])).tolist(),
        *rng.integers(60, 900, bundle.size(SIZES["ifeval"])).tolist(),
    ]
    task = 0
    for tokens in lengths:
        slot, ms = f"id  0 | task {task} |", 25.0 * tokens
        lines += [
            f"slot launch_slot_: {slot} processing task",
            f"slot print_timing: {slot} ",
            "prompt eval time =     400.00 ms /   200 tokens "
            "(    2.00 ms per token,   500.00 tokens per second)",
            f"       eval time = {ms:10.2f} ms / {tokens:5} tokens "
            "(   25.00 ms per token,    40.00 tokens per second)",
            f"      total time = {ms + 400:10.2f} ms / {tokens + 200:5} tokens",
            f"slot      release: {slot} stop processing: n_tokens = {tokens + 199}, truncated = 0",
            "srv  update_slots: all slots are idle",
        ]
        task += tokens + 1
    return lines


def _divergence_log(bundle: Bundle, model: str) -> list[str]:
    rng, n = bundle.rng("c4", model), _CHUNKS * _TOKENS_A_CHUNK
    base = bundle.rng("c4").exponential(2.3, n)
    kld = rng.exponential(0.1 * DAMAGE[model], n)
    loss = base + kld * rng.normal(1, 0.5, n).clip(0)
    shift, same = 100 * (np.exp(-loss) - np.exp(-base)), 100.0 * (rng.random(n) > kld)

    def mean(values: np.ndarray, end: int = n) -> np.ndarray:
        return np.array([values[:end].mean(), values[:end].std(ddof=1) / end**0.5])

    def exp(figure: np.ndarray) -> np.ndarray:
        return np.exp(figure[0]) * np.array([1, figure[1]])

    def rms(end: int = n) -> np.ndarray:
        square, spread = mean(shift**2, end)
        return np.array([square**0.5, spread / (2 * square**0.5)])

    def shown(figure: np.ndarray, digits: int = 6) -> str:
        return f"{figure[0]:10.{digits}f} ± {figure[1]:10.{digits}f}"

    def ranks(values: np.ndarray, name: str, digits: int, unit: str = "") -> list[str]:
        labels = (_RANK_NAMES.get(rank, f"{rank:4.1f}%  ") for rank in _RANKS)
        table = zip(labels, np.percentile(values, _RANKS), strict=True)
        return [f"{label} {name}: {value:10.{digits}f}{unit}" for label, value in table]

    gap = np.array([exp(mean(loss))[0] - exp(mean(base))[0], exp(mean(loss - base))[1]])
    return [
        *banner(model, CUDA_STALE),
        f"kl_divergence: computing over {_CHUNKS} chunks, n_ctx=512, batch_size=2048, n_seq=4",
        "\nchunk   PPL   ln(PPL(Q)/PPL(base))   KL Divergence   Δp RMS   Same top p",
        *(
            f"{chunk:4} {shown(exp(mean(loss, end)), 4)} {shown(mean(loss - base, end), 5)} "
            f"{shown(mean(kld, end), 5)} {shown(rms(end), 3)} % {shown(mean(same, end), 3)} %"
            for chunk, end in enumerate(range(_TOKENS_A_CHUNK, n + 1, _TOKENS_A_CHUNK), 1)
        ),
        "\n====== Perplexity statistics ======",
        f"Mean PPL(Q)                   : {shown(exp(mean(loss)))}",
        f"Mean PPL(base)                : {shown(exp(mean(base)))}",
        f"Mean ln(PPL(Q)/PPL(base))     : {shown(mean(loss - base))}",
        f"Mean PPL(Q)/PPL(base)         : {shown(exp(mean(loss - base)))}",
        f"Mean PPL(Q)-PPL(base)         : {shown(gap)}",
        "\n====== KL divergence statistics ======",
        f"Mean    KLD: {shown(mean(kld))}",
        *ranks(kld, "KLD", 6),
        "\n====== Token probability statistics ======",
        f"Mean    Δp: {shown(mean(shift), 3)} %",
        *ranks(shift, "Δp", 3, "%"),
        f"RMS Δp    : {shown(rms(), 3)} %",
        f"Same top p: {shown(mean(same), 3)} %",
    ]
