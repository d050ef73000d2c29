"""Questions a second on the device: from tokens, from text, and for the largest steps alone."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from agreement import answers_of
from inputs import HOPS, TOP
from stage import Stage

from drfact import Engine
from drfact.backends.onnx_runtime import Arrays
from drfact.layers.questions import prepare, token_batch
from drfact.runtime.base import Request
from drfact.runtime.budget import batch_size
from drfact.storage.files import write_json

REQUESTS = {"concepts": Request(HOPS, concepts=True), "hits": Request(HOPS, top=TOP)}

_Start = Callable[[Arrays], dict[str, Any]]  # Starts a batch, and returns its tensors.


def answering(stage: Stage) -> None:
    """Compile for every shape of batch, and then measure."""
    stage.load_keras()
    with stage.timed("opening"):
        engine = Engine(stage.index, reader=False)
        runtime = engine.runtime(HOPS, gpu=True)
    with stage.timed("mending S and uploading"):
        host = runtime.host((), ())
        for request in REQUESTS.values():
            _, tables = runtime.function(request.outputs, host, request.unit, request.top)
        longest = runtime._view(host)[1]
    texts = stage.inputs.questions(stage.options.questions)
    size = batch_size(engine.model.config, tables, longest, len(texts))
    texts = texts[: max(size, len(texts) // size * size)]
    with stage.timed("preparing questions"):
        # `Engine` makes the same batches, so it will find them compiled.
        questions = [
            prepare(text, engine.index, runtime.encoder) for text in sorted(texts, key=len)
        ]
        questions += questions[-1:] * (-len(questions) % size)
        starts = range(0, len(questions), size)
        batches = [token_batch(questions[at : at + size], padded=True) for at in starts]
    widths = [batch["tokens"].shape[1] for batch in batches]
    shapes = {"questions": len(texts), "batch": size, "tokens": widths, "longest_rows": longest}
    stage.record("shapes", shapes)

    wholes = {name: partial(runtime.run, request=own) for name, own in REQUESTS.items()}
    steps = _steps(runtime, tables, longest)
    jobs = [(n, run, batches[widths.index(w)]) for w in set(widths) for n, run in wholes.items()]
    jobs += [(name, run, batches[len(batches) // 2]) for name, run in steps.items()]

    def compile_one(job: tuple[str, _Start, Arrays]) -> None:
        name, start, batch = job
        with stage.attempt(f"compiling {name} for {batch['tokens'].shape[1]} tokens"):
            _through(start, [batch])

    with stage.timed("compiling"):
        list(stage.side_by_side(compile_one, jobs, 12))
    with stage.attempt("answers to check"):
        answers = answers_of(engine, texts, stage.options.checked)
        write_json(stage.work / "device.answers.json", answers)

    with stage.alone():
        for name, start in wholes.items():
            with stage.attempt(f"{name} from tokens"):
                rate = stage.rate(len(texts), partial(_through, start, batches))
                stage.record(name, rate, "from_tokens_a_second")
        for name, ask in (("concepts", engine.ask), ("hits", engine.search)):
            with stage.attempt(f"{name} from text"):
                rate = stage.rate(len(texts), partial(ask, texts, top=TOP, hops=HOPS))
                stage.record(name, rate, "from_text_a_second")
        for name, start in (wholes | steps).items():
            with stage.attempt(f"one batch of {name}"):
                one = partial(_through, start, [batches[len(batches) // 2]], fetch=False)
                stage.record(name, 1000 / stage.rate(1, one), "one_batch_ms")


def _through(start: _Start, batches: list[Arrays], *, fetch: bool = True) -> None:
    """Run batches as `GpuRuntime.map` does. Without `fetch`, wait for only the smallest output."""
    from drfact.runtime.on_gpu import IN_FLIGHT

    flying: deque[list[Any]] = deque()

    def land() -> None:
        tensors = flying.popleft()
        for tensor in tensors if fetch else [min(tensors, key=lambda own: np.prod(own.shape))]:
            np.asarray(tensor)

    for batch in batches:
        flying.append(list(start(batch).values()))
        if len(flying) == IN_FLIGHT:
            land()
    while flying:
        land()


def _steps(runtime: Any, tables: dict[str, Any], longest: dict[str, int]) -> dict[str, _Start]:
    """Compile the encoder and the searches apart from the rest, to show where the time goes."""
    from drfact.backends.primitives import compiled_whole
    from drfact.layers.fact_index import FactIndex

    encoder, config = runtime.network.encoder, runtime.model.config

    def encode(batch: Arrays, _: Any) -> Any:
        return encoder.call(batch["tokens"], batch["attend"], batch["picks"])["vector"]

    def dense(batch: Arrays, index: Any) -> Any:
        return index.search("facts", encode(batch, index), config.dense_facts)

    def words(batch: Arrays, index: Any) -> Any:
        return index.search("words", batch["terms"], config.lexical_facts)

    def started(step: Callable[[Arrays, Any], Any]) -> _Start:
        function = compiled_whole(
            lambda batch, own: step(batch, FactIndex.over(own, longest)), encoder.weights
        )
        return lambda batch: {"found": function(batch, tables)}

    steps = {"encoder": encode, "encoder and dense search": dense, "BM25": words}
    return {name: started(step) for name, step in steps.items()}
