"""A Hugging Face token classifier as the tagger."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mboe_annotate.nea.sentences import TaggedName
from mboe_core.errors import MboeError, needs_extra
from mboe_core.folder import DataFolder
from mboe_core.languages import ALIASES
from mboe_core.runtime.progress import warn_once

with needs_extra("train"):
    import transformers
    from huggingface_hub import ModelCard

    from mboe_core.runtime.devices import choose_device


def _languages_on_card(source: str) -> list[str]:
    """Those that the model's card lists. If it names each, "multilingual" adds no others."""
    listed: Any = None
    # A card may be missing, out of reach or ill-formed, and the model is no worse for that.
    with suppress(Exception):
        listed = ModelCard.load(Path(source, "README.md") if Path(source).is_dir() else source).data.get("language")
    codes = [str(code).lower() for code in ([listed] if isinstance(listed, str) else listed or ())]
    return [ALIASES.get(code, code) for code in codes if code != "multilingual" or len(codes) == 1]


class PretrainedTagger:
    def __init__(self, name: str, device: str | None) -> None:
        chosen = choose_device(device)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        source = str(Path(name).expanduser()) if name.startswith("~") else name
        try:
            model, report = transformers.AutoModelForTokenClassification.from_pretrained(
                source, output_loading_info=True
            )
            tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source)
        except (OSError, ValueError) as error:
            raise MboeError(
                f"The tagger {name!r} cannot be loaded: {str(error).splitlines()[0]} "
                "Give a folder or a Hugging Face id, such as dslim/bert-base-NER."
            ) from error
        if report["missing_keys"]:
            raise MboeError(f"{name} was not trained to tag tokens. Give a model such as dslim/bert-base-NER.")
        positions = getattr(model.config, "max_position_embeddings", 514) - 2
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions)
        # Other tokenizers leave the pipeline to find words by their spaces, which some scripts do not have.
        marks_words = getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)
        self._pipeline = transformers.pipeline(
            "token-classification",
            model=model,
            tokenizer=tokenizer,
            aggregation_strategy="first" if marks_words else "simple",
            stride=tokenizer.model_max_length // 8,
            device=chosen,
        )
        self._lock = threading.Lock()
        self._name = name
        self._languages = _languages_on_card(source)

    def check_language(self, folder: DataFolder, lang: str) -> None:
        if self._languages and not {"multilingual", lang} & set(self._languages):
            warn_once(
                f"The tagger {self._name} was trained on {', '.join(self._languages)}, and is run on '{lang}'. "
                f"Name another with --tagger {lang}=NAME, or run {folder.command(f'fit ner --lang {lang}')}."
            )

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        with self._lock:
            return [[_name(text, found) for found in self._pipeline(text)] if text.strip() else [] for text in texts]


def _name(text: str, found: dict[str, Any]) -> TaggedName:
    start = found["end"] - len(text[found["start"] : found["end"]].lstrip())
    return start, found["end"], found["entity_group"], float(found["score"])
