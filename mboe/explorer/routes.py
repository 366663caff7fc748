"""The routes."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from mboe.entities.profile import describe_entity, matches
from mboe.explorer import schemas, texts
from mboe.explorer.guards import guard
from mboe.explorer.state import ServerState, describe_folder
from mboe_core.folder import DataFolder
from mboe_dictionaries.own_names.reading import Files

STATIC = Path(__file__).with_name("static")
# Requests wait for one of these, which bounds the memory however many clients there are.
WORKERS = 4
CLIENT_HAS_LEFT = 499


def make_app(folder: DataFolder, hosts: Sequence[str], names: Files = None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="mboe",
        version=version("mboe"),
        description=f"It only reads. A request may have {schemas.MAX_REQUEST_BYTES:,} bytes, "
        f"and {schemas.MAX_TEXTS} texts or {schemas.MAX_KEYS} keys.",
        docs_url=None,
        redoc_url=None,
        responses={status: {"model": schemas.Refusal} for status in (400, 413, 422)},
    )
    state = ServerState(folder, names)
    # Looking up is quick, so it never waits behind a long text.
    annotators = ThreadPoolExecutor(WORKERS)
    lookups = ThreadPoolExecutor(WORKERS)
    # A model is not safe to share between threads, and torch uses every core anyway. Its queue holds up nothing else.
    classifier = ThreadPoolExecutor(1)

    async def answer(client: Request, threads: ThreadPoolExecutor, work: Callable[[], Any]) -> Any:
        """Work that has not begun is dropped when its client leaves, as the page does when it asks anew."""
        job = asyncio.wrap_future(threads.submit(state.consistent, work))
        # The body has been read, so the only message left is that of leaving.
        leaving = asyncio.ensure_future(client.receive())
        await asyncio.wait([job, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        return Response(status_code=CLIENT_HAS_LEFT) if job.cancel() else job.result()

    @app.get("/api/info", response_model=schemas.Info)
    def info() -> Any:
        """The languages with their methods, the models, and the limits."""
        return state.consistent(lambda: describe_folder(state))

    @app.post("/api/annotate", response_model=schemas.AnnotateResponse)
    async def annotate(request: schemas.AnnotateRequest, client: Request) -> Any:
        """The mentions in each text, with their candidates."""
        return await answer(client, annotators, lambda: texts.annotate(state, request))

    @app.post("/api/entities", response_model=schemas.EntitiesResponse)
    async def entities(request: schemas.EntitiesRequest, client: Request) -> Any:
        """Each entity's names, its titles in other languages, and its neighbours."""
        return await answer(
            client, lookups, lambda: {"entities": [describe_entity(folder, key, request.lang) for key in request.keys]}
        )

    @app.post("/api/classify", response_model=schemas.ClassifyResponse)
    async def classify(request: schemas.ClassifyRequest, client: Request) -> Any:
        """A saved model's probabilities for each text, and the entities that had the most attention."""
        return await answer(client, classifier, lambda: texts.classify(state, request))

    @app.post("/api/search", response_model=schemas.SearchResponse)
    async def search(request: schemas.SearchRequest, client: Request) -> Any:
        """The entities whose titles have these words, or nearly."""
        return await answer(client, lookups, lambda: matches(folder, request.text, request.lang, request.top))

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    guard(app, hosts)
    return app
