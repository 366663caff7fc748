"""The FastAPI application of the explorer, the web page and JSON API of `mboe serve`.

Each POST route runs its work in a thread pool, so that the event loop stays free. The routes' docstrings are shown as
plain text on the explorer's API page.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from mboe.entities.profile import describe_entity, search_results
from mboe.explorer import schemas, texts
from mboe.explorer.guards import add_guards
from mboe.explorer.state import ServerState, describe_folder
from mboe_core.folder import DataFolder
from mboe_dictionaries.own_names.reading import Files

STATIC = Path(__file__).with_name("static")
# The threads in a pool. Requests queue for them, which bounds the memory however many clients there are.
WORKERS = 4
CLIENT_HAS_LEFT = 499  # nginx's status for a request whose client disconnected


def make_app(folder: DataFolder, hosts: Sequence[str], names: Files = None) -> FastAPI:
    """Build the application for a data folder.

    `hosts` are the Host headers that it answers to. `names` are files of the user's own names, which are added to the
    dictionaries in every annotation and classification.
    """
    app = FastAPI(
        title="mboe",
        version=version("mboe"),
        description=f"It only reads. A request may have {schemas.MAX_REQUEST_BYTES:,} bytes, "
        f"and {schemas.MAX_TEXTS} texts or {schemas.MAX_KEYS} keys.",
        # FastAPI's own documentation pages load their scripts from the internet, so the explorer has its own.
        docs_url=None,
        redoc_url=None,
        responses={status: {"model": schemas.Refusal} for status in (400, 413, 422)},
    )
    state = ServerState(folder, names)
    # Each kind of work has its own pool, so that a quick lookup never waits behind a long text.
    annotation_pool = ThreadPoolExecutor(WORKERS)
    lookup_pool = ThreadPoolExecutor(WORKERS)
    # One thread, because a model is not safe to share between threads, and torch uses every core anyway.
    classification_pool = ThreadPoolExecutor(1)

    async def run_in_pool(client: Request, pool: ThreadPoolExecutor, work: Callable[[], Any]) -> Any:
        """Run `work` in one of the pool's threads, and return its result.

        `run_consistently` repeats the work if the data folder changes meanwhile. If the client disconnects first, work
        that is still queued is dropped. The web page disconnects whenever a new request replaces an earlier one.
        """
        job = asyncio.wrap_future(pool.submit(state.run_consistently, work))
        # The body has been read, so the only message that can still arrive is the client's disconnection.
        disconnection = asyncio.ensure_future(client.receive())
        await asyncio.wait([job, disconnection], return_when=asyncio.FIRST_COMPLETED)
        disconnection.cancel()
        was_unfinished = job.cancel()
        if was_unfinished:
            return Response(status_code=CLIENT_HAS_LEFT)
        return job.result()

    @app.get("/api/info", response_model=schemas.Info)
    def info() -> Any:
        """List the languages with their annotation methods, the saved classifiers, and the limits on a request."""
        # The description is made again if the data folder changes meanwhile.
        return state.run_consistently(lambda: describe_folder(state))

    @app.post("/api/annotate", response_model=schemas.AnnotateResponse)
    async def annotate(request: schemas.AnnotateRequest, client: Request) -> Any:
        """Find the mentions in each text, with the entity that each is linked to and its candidates."""

        def respond() -> Response:
            return Response(texts.annotate(state, request), media_type="application/json")

        return await run_in_pool(client, annotation_pool, respond)

    @app.post("/api/entities", response_model=schemas.EntitiesResponse)
    async def entities(request: schemas.EntitiesRequest, client: Request) -> Any:
        """Look up entities, and give each one's names, its titles in other languages, and its nearest neighbours."""

        def describe_all() -> dict[str, Any]:
            return {"entities": [describe_entity(folder, key, request.lang) for key in request.keys]}

        return await run_in_pool(client, lookup_pool, describe_all)

    @app.post("/api/classify", response_model=schemas.ClassifyResponse)
    async def classify(request: schemas.ClassifyRequest, client: Request) -> Any:
        """Classify each text with a saved model, and give the probabilities and the entities with most attention."""
        return await run_in_pool(client, classification_pool, lambda: texts.classify(state, request))

    @app.post("/api/search", response_model=schemas.SearchResponse)
    async def search(request: schemas.SearchRequest, client: Request) -> Any:
        """Find the entities whose titles have the given words, which may be unfinished or misspelt."""
        return await run_in_pool(
            client, lookup_pool, lambda: search_results(folder, request.text, request.lang, request.top)
        )

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    def page() -> FileResponse:
        """Serve the web page, whose views include the API's documentation."""
        return FileResponse(STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    # The guards refuse other hosts and oversized requests, and turn an `MboeError` into a response with status 400.
    add_guards(app, hosts)
    return app
