"""The routes."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from mboe.entities.in_text import DETECT
from mboe.entities.profile import describe_entity
from mboe.explorer import schemas, texts
from mboe.explorer.guards import guard
from mboe.explorer.holdings import Holdings
from mboe_core.artifacts import MANIFEST
from mboe_core.folder import DataFolder

STATIC = Path(__file__).with_name("static")
# Requests wait for one of these, which bounds the memory however many clients there are.
WORKERS = 4
_FITS = {"wifi": "wifi", "nea": "ner", "esa": "esa"}


def _info(folder: DataFolder) -> dict[str, Any]:
    def methods(lang: str) -> list[str]:
        return [DETECT, *(method for method, fit in _FITS.items() if (folder.annotator(lang, fit) / MANIFEST).exists())]

    languages = [{"lang": lang, "methods": methods(lang)} for lang in folder.stores()]
    return {"languages": languages, "models": folder.names("models")}


def make_app(folder: DataFolder, hosts: Sequence[str]) -> FastAPI:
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
    holdings, pool = Holdings(folder), ThreadPoolExecutor(WORKERS)

    async def answer(work: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(pool.submit(holdings.consistent, work))

    @app.get("/api/info", response_model=schemas.Info)
    def info() -> Any:
        """The languages with their methods, the models, and the limits."""
        return holdings.consistent(lambda: _info(folder))

    @app.post("/api/annotate", response_model=schemas.AnnotateResponse)
    async def annotate(request: schemas.AnnotateRequest) -> Any:
        """The mentions in each text, with their candidates."""
        return await answer(lambda: texts.annotate(holdings, request))

    @app.post("/api/entities", response_model=schemas.EntitiesResponse)
    async def entities(request: schemas.EntitiesRequest) -> Any:
        """Each entity's names, its titles in other languages, and its neighbours."""
        return await answer(lambda: {"entities": [describe_entity(folder, key, request.lang) for key in request.keys]})

    @app.post("/api/classify", response_model=schemas.ClassifyResponse)
    async def classify(request: schemas.ClassifyRequest) -> Any:
        """A saved model's probabilities for each text, and the entities that had the most attention."""
        return await answer(lambda: texts.classify(holdings, request))

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    guard(app, hosts)
    return app
