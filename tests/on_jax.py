"""Answer and train on JAX, as if TensorFlow and FAISS were not installed. test_compiled.py runs it.

The arguments are a folder for the results, and then pairs of an index and a model.
"""

import json
import sys
from itertools import batched
from pathlib import Path


def record(out, index, model):
    import jax
    import numpy as np

    from drfact import Engine
    from drfact.layers import FactIndex
    from drfact.layers.questions import token_batch
    from drfact.runtime.on_gpu import GpuRuntime
    from drfact.training.jax_optimiser import JaxOptimiser
    from tests.helpers import EVERYTHING, LIBRARY_QUESTIONS, as_floats, prepared, small_task

    engine = Engine(index, model)
    index, model = engine.index, engine.model
    runtime = GpuRuntime(model, model.encoder(), index, mixed=False)
    questions = token_batch(prepared(index, model, LIBRARY_QUESTIONS), padded=True)
    np.savez(out / f"{index.preset}.npz", **runtime.run(questions, EVERYTHING))

    task, batch, weights = small_task(engine)
    optimiser = JaxOptimiser([(weights, 0.003)], 9, task.call, task)
    report = {}
    if index.preset == "default":  # To save time, the other's step is only traced.
        losses, norm = optimiser.step([batch])
        report["step"] = as_floats(losses | {"norm": norm})
    pausing = FactIndex.from_folder(index, exact=False)
    programs = {
        "answering": jax.make_jaxpr(lambda: runtime.run(questions, EVERYTHING))(),
        "training": jax.make_jaxpr(lambda: optimiser.step([batch]))(),
        "search on the host": jax.make_jaxpr(pausing.call)(index.vectors[:2]),
    }
    report |= {name: str(program) for name, program in programs.items()}
    (out / f"{index.preset}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    sys.modules.update(tensorflow=None, faiss=None)
    for folders in batched(sys.argv[2:], 2, strict=True):
        record(Path(sys.argv[1]), *folders)
