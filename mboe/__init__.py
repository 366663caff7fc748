"""Entity dictionaries from any Wikipedia, and classifiers that carry over from one language to the others.

- `build` or `pull` gives a `KnowledgeBase`: tables to query, and a `Dictionary` of names for each language.
- `fit` learns an entity linker, and `Annotator` links text to Wikidata with it.
- `train` and `Classifier` train a classifier in one language, which then works in the others.

The names in `__all__` are the public API. Each is imported on first use, so that `import mboe` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mboe.annotator import Annotator as Annotator
    from mboe.classifier import Classifier as Classifier
    from mboe.commands.annotation import fit as fit
    from mboe.commands.building import build as build, wikidata as wikidata
    from mboe.commands.classification import adapt as adapt, evaluate as evaluate, export as export
    from mboe.commands.embedding import embed as embed
    from mboe.commands.evaluation import compare as compare, score as score
    from mboe.commands.sharing import pack as pack, pull as pull
    from mboe.commands.training import train as train
    from mboe.explorer.server import serve as serve
    from mboe.knowledge_base import KnowledgeBase as KnowledgeBase
    from mboe.vectorizer import EntityVectorizer as EntityVectorizer
    from mboe_annotate.linking.linker import Link as Link
    from mboe_core.errors import MboeError as MboeError
    from mboe_core.runtime.progress import quiet as quiet
    from mboe_dictionaries.dictionary import Dictionary as Dictionary
    from mboe_dictionaries.keys import mention_key as mention_key

# The module that defines each public name.
_HOMES = {
    "Annotator": "mboe.annotator",
    "Classifier": "mboe.classifier",
    "Dictionary": "mboe_dictionaries.dictionary",
    "EntityVectorizer": "mboe.vectorizer",
    "KnowledgeBase": "mboe.knowledge_base",
    "Link": "mboe_annotate.linking.linker",
    "MboeError": "mboe_core.errors",
    "adapt": "mboe.commands.classification",
    "build": "mboe.commands.building",
    "compare": "mboe.commands.evaluation",
    "embed": "mboe.commands.embedding",
    "evaluate": "mboe.commands.classification",
    "export": "mboe.commands.classification",
    "fit": "mboe.commands.annotation",
    "mention_key": "mboe_dictionaries.keys",
    "pack": "mboe.commands.sharing",
    "pull": "mboe.commands.sharing",
    "quiet": "mboe_core.runtime.progress",
    "score": "mboe.commands.evaluation",
    "serve": "mboe.explorer.server",
    "train": "mboe.commands.training",
    "wikidata": "mboe.commands.building",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import a public name when it is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mboe' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
