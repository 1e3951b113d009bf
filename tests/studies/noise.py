"""Error² × time of thin links, multihit and multilevel, on the same configurations.

PYTHONPATH=tests python -m studies.noise [--model ape] [--dims 10,10,10,12] [--beta 6.0] [--count 60] ...

The error is that of C(t), for the operator whose C(t)/C(0) is highest. On a CPU the time is that of the process.
"""

import argparse
import time
from itertools import islice

import numpy as np
import torch
from benchmarks.timing import print_table

import wilsonzoo


def parse_integers(text):
    return tuple(int(number) for number in text.split(","))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="ape")
    parser.add_argument("--dims", type=parse_integers, default=(10, 10, 10, 12))
    parser.add_argument("--beta", type=float, default=6.0)
    parser.add_argument("--count", type=int, default=60, help="configurations")
    parser.add_argument("--r", type=parse_integers, default=(2, 5))
    parser.add_argument("--t", type=parse_integers, default=(2, 4, 6))
    parser.add_argument("--multilevel", type=int, default=20, help="sub-updates")
    parser.add_argument("--slabs", type=parse_integers, default=(2,))
    parser.add_argument("--device", default="cpu")
    return parser.parse_args()


def time_on_device(device, function, *arguments, **options):
    """Return the result of `function` and its seconds: process time on the CPU, and wall-clock time on a GPU."""

    def read_clock():
        if device == "cpu":
            return time.process_time()
        torch.cuda.synchronize(device)
        return time.perf_counter()

    start = read_clock()
    return function(*arguments, **options), read_clock() - start


def main(settings):
    methods = {"thin": {}, "multihit": {"temporal_links": "multihit"}}
    for slab in settings.slabs:
        options = {"multilevel": settings.multilevel, "slab": slab}
        methods[f"multilevel, slab {slab}"] = options
        methods[f"both, slab {slab}"] = options | methods["multihit"]
    spec = wilsonzoo.ChainSpec(group="su3", dims=settings.dims, beta=settings.beta, seed=404, thermalisation=100)
    chain = wilsonzoo.MarkovChain(spec, device=settings.device)
    model = wilsonzoo.load(settings.model, device=settings.device)
    warm_up_field = next(chain)
    fields, generation_seconds = time_on_device(settings.device, list, islice(chain, settings.count))
    results = {}
    for name, options in methods.items():
        options = options | {"r": settings.r, "t_max": max(settings.t)}
        wilsonzoo.apply(model, warm_up_field, **options)  # Compiles the kernels.
        run, seconds = time_on_device(settings.device, wilsonzoo.apply, model, fields, **options)
        results[name] = {r: np.einsum("ctii->cti", C).real for r, C in run.correlators().items()}, seconds
    print_report(settings, results, generation_seconds)


def print_report(settings, results, generation_seconds):
    thin, thin_seconds = results["thin"]
    cells = [(r, t) for r in settings.r for t in settings.t]
    best_operators = {r: np.argmax(C[:, 1].mean(0) / C[:, 0].mean(0)) for r, C in thin.items()}
    gains = {}
    pulls = []
    for name, (correlators, _) in results.items():
        pairs = [(thin[r][:, t, best_operators[r]], correlators[r][:, t, best_operators[r]]) for r, t in cells]
        gains[name] = np.array(
            [reference.var() / improved.var() if improved.any() else np.nan for reference, improved in pairs]
        )
        pulls += [(a - b).mean() / (a - b).std() for a, b in pairs if b.any() and name != "thin"]
    for title, overhead_seconds in (
        ("Variance", None),
        ("Error² × time", 0.0),
        ("The same, with generation", generation_seconds),
    ):
        rows = []
        for name, (_, seconds) in results.items():
            cost = 1 if overhead_seconds is None else (seconds + overhead_seconds) / (thin_seconds + overhead_seconds)
            ratios = ("–" if np.isnan(gain) else f"{cost / gain:.2g}" for gain in gains[name])
            rows.append((name, f"{(seconds + (overhead_seconds or 0)) / settings.count:.3f}", *ratios))
        print_table((title, "Seconds", *(f"r = {r}, t = {t}" for r, t in cells)), rows)
    max_pull = np.abs(pulls).max() * (settings.count - 1) ** 0.5
    print(f"\nEach ratio is to thin links. The {len(pulls)} means differ from theirs by at most {max_pull:.1f} σ.")


if __name__ == "__main__":
    main(parse_arguments())
