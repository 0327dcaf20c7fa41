"""Judges the proof on every mutant and on many random kernels: `PYTHONPATH=tests python -m proof`."""

import argparse
import sys
from collections import Counter, defaultdict

from .trials import judged_mutants, judged_random_kernels


def report(trials, verbose):
    counts, unsound = defaultdict(Counter), Counter()
    for group, description, judgement in trials:
        counts[group][judgement.seen, judgement.verdict] += 1
        unsound[group] += judgement.is_unsound
        if judgement.is_unsound or (verbose and judgement.verdict == "unproved"):
            print(judgement, description, sep="\n", end="\n\n", flush=True)
    for group, counted in counts.items():
        print(f"{group}: {counted.total():,} launches, {unsound[group]} wrongly proved")
        for seen in ("racy", "safe", "endless"):
            row = {verdict: counted[seen, verdict] for verdict in ("proved", "witness", "unproved")}
            total = sum(row.values())
            shares = (f"{count:,} {verdict} ({count / max(total, 1):.1%})" for verdict, count in row.items())
            print(f"  {total:6,} {seen}:", ", ".join(shares))
    return unsound.total()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mutants", type=int, help="how many; by default all")
parser.add_argument("--random", type=int, default=1000, help="how many kernels")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--verbose", action="store_true", help="also print each launch that is left unproved")
options = parser.parse_args()
failures = report(judged_mutants(options.mutants, options.seed), options.verbose)
failures += report(judged_random_kernels(range(options.seed, options.seed + options.random)), options.verbose)
sys.exit(failures > 0)
