"""A Hugging Face token classifier as the named entity tagger (`--tagger`).

A `TaggedName` is (start, stop, type, confidence), with offsets in characters.
"""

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
    """Return the languages on a model's card, as wiki codes. "multilingual" is kept only if it is the sole entry."""
    listed: Any = None
    # A card may be missing, out of reach or ill-formed, and the model is no worse for that.
    with suppress(Exception):
        card = ModelCard.load(Path(source, "README.md") if Path(source).is_dir() else source)
        listed = card.data.get("language")
    if isinstance(listed, str):
        listed = [listed]
    codes = [str(code).lower() for code in listed or ()]
    # ALIASES has the language codes whose Wikipedia goes by another code.
    return [ALIASES.get(code, code) for code in codes if code != "multilingual" or len(codes) == 1]


class PretrainedTagger:
    """A token classification model, from a local folder or a Hugging Face id. Threads may share it."""

    def __init__(self, name: str, device: str | None) -> None:
        """Load the model onto `device`, or onto the best one available. This also silences the log of transformers."""
        chosen_device = choose_device(device)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        source = str(Path(name).expanduser()) if name.startswith("~") else name
        try:
            model, loading_info = transformers.AutoModelForTokenClassification.from_pretrained(
                source, output_loading_info=True
            )
            tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source)
        except (OSError, ValueError) as error:
            raise MboeError(
                f"The tagger {name!r} cannot be loaded: {str(error).splitlines()[0]} "
                "Give a folder or a Hugging Face id, such as dslim/bert-base-NER."
            ) from error
        if loading_info["missing_keys"]:  # some weights, such as the classifier's, would be random
            raise MboeError(f"{name} was not trained to tag tokens. Give a model such as dslim/bert-base-NER.")
        # Models such as RoBERTa have 514 position embeddings, of which two cannot be used.
        usable_length = getattr(model.config, "max_position_embeddings", 514) - 2
        tokenizer.model_max_length = min(tokenizer.model_max_length, usable_length)
        # The strategy "first" tags whole words, so it needs a tokenizer that marks subwords, as WordPiece does with ##.
        # With any other, the pipeline would find words by their spaces, which some scripts do not have.
        subword_prefix = getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)
        self._pipeline = transformers.pipeline(
            "token-classification",
            model=model,
            tokenizer=tokenizer,
            aggregation_strategy="first" if subword_prefix else "simple",
            stride=tokenizer.model_max_length // 8,  # the overlap between the windows of a long text
            device=chosen_device,
        )
        self._lock = threading.Lock()
        self._name = name
        self._languages = _languages_on_card(source)

    def check_language(self, folder: DataFolder, lang: str) -> None:
        """Warn if the model's card lists its languages, and `lang` is not among them.

        `folder` is the data folder, and is only used to spell out the command that the warning suggests.
        """
        if self._languages and not {"multilingual", lang} & set(self._languages):
            warn_once(
                f"The tagger {self._name} was trained on {', '.join(self._languages)}, and is run on '{lang}'. "
                f"Name another with --tagger {lang}=NAME, or run {folder.command(f'fit ner --lang {lang}')}."
            )

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        """Return the names in each text."""
        names = []
        with self._lock:
            for text in texts:
                predictions = self._pipeline(text) if text.strip() else []
                names.append([_tagged_name(text, prediction) for prediction in predictions])
        return names


def _tagged_name(text: str, prediction: dict[str, Any]) -> TaggedName:
    """Convert one of the pipeline's entities, without the leading space that some tokenizers include in a token."""
    stop = prediction["end"]
    start = stop - len(text[prediction["start"] : stop].lstrip())
    return start, stop, prediction["entity_group"], float(prediction["score"])
