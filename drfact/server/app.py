"""Define the HTTP API: its routes, and the bodies of its requests and responses.

FastAPI publishes the docstrings of routes and models on the API page, so notes that are meant for
developers are comments here.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, Field

from drfact import __version__
from drfact.errors import DrFactError
from drfact.got import Explanation, Reasoner, explain
from drfact.layers.config import MAX_HOPS
from drfact.layers.questions import check_question
from drfact.results import Hit, Result
from drfact.server.guard import Guard
from drfact.server.live import Batcher, LiveEngine

MAX_QUESTIONS = 1000
MAX_TOP = 1000
MAX_RESULTS = 100_000  # The limit on questions * top * chains in one request.

Value = str | bool | int | float
Filter = Annotated[dict[str, Value | list[Value]] | None, Field(max_length=64)]


# The fields that every request for answers or hits has.
class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    question: str | Annotated[list[str], Field(max_length=MAX_QUESTIONS)] = Field(
        description="One question, or a list, which gives a list of results."
    )
    top: int = Field(10, ge=1, le=MAX_TOP, description="The most results for a question.")
    hops: int | None = Field(None, ge=1, le=MAX_HOPS, description="Facts in the longest chain.")
    where: Filter = Field(None, description="Use only facts that match in every field.")
    exclude: Filter = Field(None, description="Use no fact that matches in any field.")


# The body of a request to /ask.
class Ask(Query):
    model_config = ConfigDict(json_schema_extra={"examples": [{"question": "What do otters eat?"}]})

    chains: int = Field(1, ge=1, le=20, description="The most chains for an answer.")
    min_score: float | None = Field(
        None, ge=0, le=1, description="What the best answer must score. 0 gives the best guess."
    )
    reader: bool | None = Field(None, description="False ranks concepts, without the reader.")


# The body of a request to /search.
class Search(Query):
    model_config = Ask.model_config

    passages: bool = Field(False, description="Rank whole passages, not facts.")


# The body of a request to /explain, which takes only one question.
class Explain(Ask):
    question: str
    choices: list[str] = Field([], max_length=26, description="For the reasoner to choose among.")


# The response of /search for one question.
class Found(BaseModel):
    question: str
    hits: list[Hit]


# The response to bad input or a wrong token.
class Refusal(BaseModel):
    detail: str = Field(description="What was expected, and how to put it right.")


# The response of /health.
class Health(BaseModel):
    status: str = Field(description='"ok", or "stale" if the newest version did not open.')
    version: str
    explains: bool = Field(description="Whether it has a reasoner, and so /explain.")


def create_app(
    live: LiveEngine,
    token: str | None = None,
    reasoner: Reasoner | None = None,
    min_score: float | None = None,
) -> FastAPI:
    """Create the application that serves the API and the web page.

    Args:
        live: supplies the engine. While the application runs, it is kept up to date.
        token: the bearer token that /ask, /search, /explain and /metrics require. Without one, only
            requests addressed to localhost or a loopback address are served.
        reasoner: if given, it adds the /explain route.
        min_score: the threshold for requests that do not state their own.
    """
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    options: dict[str, Any] = {"namespace": "drfact", "registry": registry}
    seconds = prometheus.Histogram("request_seconds", "Time to answer", ["route"], **options)
    refused = prometheus.Counter("bad_requests", "Requests refused as bad input", **options)
    batch_sizes = prometheus.Histogram(
        "batch_questions", "Questions in a batch", buckets=(1, 2, 4, 8, 16, 32, 64), **options
    )
    facts = prometheus.Gauge("facts", "Facts in the index", **options)
    facts.set_function(lambda: len(live.engine.index.facts))
    batcher = Batcher(live, batch_sizes.observe)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(work) for work in (batcher.work(), live.follow())]
        yield
        for task in tasks:
            task.cancel()
        live.copies.close()

    app: FastAPI = FastAPIOffline(
        title="drfact",
        version=__version__,
        description="Answers and passages, with the chains of facts behind them.",
        lifespan=lifespan,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "Bad input, or no right token."}},
        telemetry={"auto_configure": False},  # No environment variable may turn on its export.
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(Guard, token=token, private=("/ask", "/search", "/explain", "/metrics"))
    needs_token = [Depends(HTTPBearer(auto_error=False))] if token else []  # For the OpenAPI page.

    def with_threshold(query: Ask) -> dict[str, Any]:
        return query.model_dump() | ({"min_score": min_score} if query.min_score is None else {})

    async def answer(method: str, query: Query) -> tuple[list[str], list[Any]]:
        """Check a request, and return its questions and their results from the named method."""
        start, given = time.perf_counter(), query.question
        if isinstance(given, str):
            texts = [check_question(given)]
        else:
            texts = [check_question(text, f"question {n}") for n, text in enumerate(given, 1)]
        settings = with_threshold(query) if isinstance(query, Ask) else query.model_dump()
        del settings["question"]
        if len(texts) * query.top * settings.get("chains", 1) > MAX_RESULTS:
            raise DrFactError(f"Expected at most {MAX_RESULTS:,} results. Ask for fewer at once.")
        results = await batcher.answer(method, texts, settings)
        seconds.labels(method).observe(time.perf_counter() - start)
        return texts, results

    @app.post("/ask", dependencies=needs_token)
    async def ask(query: Ask) -> Result | list[Result]:
        """Answers, each with its chain. If none is found, the nearest passages."""
        _, results = await answer("ask", query)
        return results[0] if isinstance(query.question, str) else results

    @app.post("/search", dependencies=needs_token)
    async def search(query: Search) -> Found | list[Found]:
        """Rank facts or passages, each with the chain that reached it."""
        pairs = zip(*await answer("search", query), strict=True)
        found = [Found(question=text, hits=hits) for text, hits in pairs]
        return found[0] if isinstance(query.question, str) else found

    if reasoner:
        # Without the lock, explanations would take every thread from the other routes.
        one_at_a_time = asyncio.Lock()

        @app.post("/explain", dependencies=needs_token)
        async def explained(query: Explain) -> Explanation:
            """As /ask, with the reasoner's answer, rationale, facts and thought graph."""
            with seconds.labels("explain").time():
                async with one_at_a_time:
                    given = with_threshold(query)
                    return await asyncio.to_thread(explain, live.engine, reasoner, **given)

    @app.get("/health")
    async def health() -> Health:
        return Health(
            status="stale" if live.stale else "ok", version=__version__, explains=bool(reasoner)
        )

    @app.get("/metrics", dependencies=needs_token, response_class=Response)
    async def metrics() -> Response:
        """In the text format of Prometheus."""
        text = prometheus.generate_latest(registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.exception_handler(DrFactError)
    async def bad_input(_: Request, error: Exception) -> JSONResponse:
        refused.inc()
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 400)

    @app.exception_handler(RequestValidationError)
    async def bad_shape(request: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:4])
        advice = "Send JSON, with Content-Type: application/json, as /docs describes."
        return await bad_input(request, DrFactError(f"{'; '.join(causes)}. {advice}"))

    # The page is the router's fallback. If it were mounted, it would also catch requests that use
    # the wrong HTTP method on one of the API's routes.
    app.router.default = StaticFiles(directory=Path(__file__).parent / "page", html=True)
    return app
