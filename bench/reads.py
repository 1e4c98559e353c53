"""Counts the reads of zgrid's single pass and of rechunkit on seeded random 3-D jobs under tight limits."""

import json
import math
import random
import statistics
import subprocess

import rechunkit

CASES = 200
ITEM_SIZE = 4


def main() -> None:
    rng, ratios, least = random.Random(1), [], []
    for _ in range(CASES):
        shape, before, after = (
            tuple(rng.randint(*span) for _ in range(3)) for span in [(20, 60), (2, 12), (2, 12)]
        )
        limit = round(rng.uniform(2, 8) * ITEM_SIZE * (math.prod(before) + math.prod(after)))
        shapes = {"shape": shape, "from": before, "chunks": after}
        words = [f"--{name}={','.join(map(str, edges))}" for name, edges in shapes.items()]
        words += ["--dtype=int32", f"--max-mem={limit}", "--max-scratch=0", "--json"]
        plan = json.loads(subprocess.check_output(["zgrid", "plan", *words]))
        theirs, _ = rechunkit.calc_n_reads_rechunker(shape, ITEM_SIZE, before, after, limit)
        ratios.append(plan["source_reads"] / theirs)
        least.append(plan["least_reads"] / theirs)
    print(f"reads against rechunkit's, geometric mean: {statistics.geometric_mean(ratios):.3f}")
    print(f"reading each chunk once would be: {statistics.geometric_mean(least):.3f}")
    print(f"jobs with more reads than rechunkit: {sum(ratio > 1 for ratio in ratios)} of {CASES}")


if __name__ == "__main__":
    main()
