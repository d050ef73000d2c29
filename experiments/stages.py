"""What each part of a build costs this process: stages.py CORPUS... --out DIR [--ray ADDRESS]

With --ray, that is the share which a cluster does not spread.
"""

import json
import resource
import time
from argparse import ArgumentParser
from collections import Counter
from unittest.mock import patch

import drfact
from drfact.storage.drafts import Draft
from drfact.storage.stored import Stored

parser = ArgumentParser(description=__doc__)
parser.add_argument("corpus", nargs="+")
parser.add_argument("--out", required=True)
parser.add_argument("--ray")
seconds: Counter[str] = Counter()


def timed(draft: Draft, name: str, *more: object, real=Draft.part) -> object:
    start = time.process_time()
    path = real(draft, name, *more)
    seconds[name] += time.process_time() - start
    return path


options, start = parser.parse_args(), time.process_time()
with patch.object(Draft, "part", timed):
    facts = drfact.build_index(**vars(options), split=False).added
seconds["reading and the rest"] = time.process_time() - start - seconds.total()
stored = Stored.read(options.out, "index")
sizes = {n: sum(f["bytes"] for f in part["files"].values()) for n, part in stored.parts.items()}
figures = {
    "facts": facts,
    "concepts": stored.settings["concepts"],
    "core-microseconds a fact": {name: round(1e6 * s / facts, 1) for name, s in seconds.items()},
    "bytes a fact": {name: round(size / facts) for name, size in sizes.items()},
    "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
}
print(json.dumps(figures, indent=1))
