"""Judges the proof on every mutant and on many random kernels: `PYTHONPATH=tests python -m proof`."""

import argparse
import sys
from collections import Counter

from .aimed_kernels import slips
from .trials import judged_mutants, judged_random_kernels


def report(title, trials, verbose):
    counts, unsound = Counter(), 0
    for description, judgement in trials:
        counts[judgement.seen, judgement.verdict] += 1
        unsound += judgement.is_unsound
        if judgement.is_unsound or (verbose and judgement.verdict == "unproved"):
            print(judgement, description, sep="\n", end="\n\n", flush=True)
    print(f"{title}: {counts.total():,} launches, {unsound} wrongly proved")
    for seen in ("racy", "safe", "endless"):
        row = {verdict: counts[seen, verdict] for verdict in ("proved", "witness", "unproved")}
        total = sum(row.values())
        print(
            f"  {total:5,} {seen}:", ", ".join(f"{n:,} {v} ({n / max(total, 1):.1%})" for v, n in row.items())
        )
    return unsound


def report_planted(seeds):
    planted = [found for found in map(slips, seeds) if found is not None]
    missed = [source for found in planted for source in found]
    print(*missed, f"Planted bugs: {len(planted):,} kernels, {len(missed)} missed", sep="\n\n")
    return len(missed)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mutants", type=int, help="how many; by default all")
parser.add_argument("--random", type=int, default=1000, help="how many kernels")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--verbose", action="store_true", help="also print each launch that is left unproved")
options = parser.parse_args()
seeds = range(options.seed, options.seed + options.random)
failures = report("Mutants", judged_mutants(options.mutants, options.seed), options.verbose)
failures += report_planted(seeds)
sys.exit(failures + report("Random kernels", judged_random_kernels(seeds), options.verbose) > 0)
