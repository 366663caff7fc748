"""The requests and responses of the JSON API of the explorer, which is the web server of `mboe serve`.

The classes' names, docstrings and field descriptions are published in its OpenAPI document, so the names are public.

The annotation methods are `detect` (every candidate of every mention), `wifi` (the wikifier, an entity linker), `nea`
(named-entity annotation) and `esa` (explicit semantic analysis, which links a whole text to concepts). *Own names* are
names that the user adds to the dictionaries, or blocks. A *lead* is the start of an article's prose.
"""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from mboe_annotate.methods import DEFAULT_METHOD, DETECT, annotating_names, method_to_annotate
from mboe_core.errors import MboeError

MAX_REQUEST_BYTES = 1_000_000
MAX_TEXTS = 256
MAX_KEYS = 32
MAX_MATCHES = 100


class Request(BaseModel):
    """The base of every request. An unknown field is refused."""

    model_config = ConfigDict(extra="forbid")


class Texts(Request):
    """A request about some texts."""

    texts: list[str] = Field(max_length=MAX_TEXTS, examples=[["Japan beat France in Paris."]])
    lang: str | list[str] = Field(description="One language, one for each text, or `auto`.", examples=["en"])


class AnnotateRequest(Texts):
    """The texts to annotate, and how to link them."""

    method: str = Field(
        DETECT,
        description=f"One of {', '.join(annotating_names())}. All but detect must be fitted. "
        "With `spans`, `alternatives` or `fit`, the default is wifi.",
    )
    threshold: float | None = Field(None, ge=0, le=1, description="The minimum confidence. Default: the method's.")
    types: list[str] = Field([], max_length=MAX_KEYS, description="Keep only these: PER, ORG, LOC, MISC or none.")
    names: str = Field("", description="Your own names, as the CSV that `--names` takes.")
    explain: bool = Field(False, description="For wifi: say why each mention is linked, and list those that are not.")
    spans: list[list[Any] | None] | None = Field(
        None,
        description="For wifi: each text's spans to link, as [start, stop], [start, stop, type] or objects with those "
        "keys. Each gets exactly one mention.",
        examples=[[[[0, 5], [21, 26, "LOC"]]]],
    )
    alternatives: int = Field(0, description="For wifi: how many runners-up to list for each mention.")
    fit: str | None = Field(None, description="For wifi: the name of a fit on your own gold links.")

    @model_validator(mode="after")
    def _wikifier_by_default(self) -> Self:
        """Choose the wikifier if the request needs it and names no method."""
        if "method" not in self.model_fields_set and (self.spans is not None or self.alternatives or self.fit):
            self.method = DEFAULT_METHOD
        return self

    @field_validator("method")
    @classmethod
    def _canonical_method_name(cls, name: str) -> str:
        """Return the method's own name, such as "nea" for its alias "ner". An unknown method fails validation."""
        try:
            return method_to_annotate(name).name
        except MboeError as error:
            raise ValueError(str(error)) from error


class ClassifyRequest(Texts):
    """The texts to classify, and the model to use."""

    model: str = Field(description="The name of a model in the data folder.", examples=["demo"])
    min_confidence: float = Field(0, ge=0, le=1, description="Give no label whose probability is lower.")


class EntitiesRequest(Request):
    """The entities to look up, by exact names or ids."""

    keys: list[str] = Field(max_length=MAX_KEYS, description="QIDs, titles, URLs or mentions.", examples=[["Q17"]])
    lang: str | None = Field(None, description="The language to look in first.")


class SearchRequest(Request):
    """A search among the titles."""

    text: str = Field(description="A name, which may be unfinished or misspelt.", examples=["Japn"])
    lang: str | None = Field(None, description="The default is every built language.")
    top: int = Field(10, ge=1, le=MAX_MATCHES)


class Page(BaseModel):
    """A Wikipedia page, with its Wikidata QID if it has one."""

    qid: str | None
    title: str | None


class Candidate(Page):
    """An entity that a mention may refer to. Its commonness is p(entity | mention)."""

    type: str | None
    commonness: float


class Sense(Page):
    """A candidate as the wikifier scored it in context. A name that the wiki lacks has no title.

    It is blocked if your own names rule it out.
    """

    source: str = Field(description="What proposed it, such as the dictionary or a full name in the document.")
    commonness: float
    certainty: float = Field(description="Its share of the confidence of all the mention's candidates.")
    confidence: float = Field(description="The probability that linking it here is right and wanted.")
    is_blocked: bool


class Explanation(BaseModel):
    """Why the wikifier linked a mention, or did not."""

    start: int
    stop: int
    text: str
    is_linked: bool
    confidence: float
    threshold: float
    reason: str
    candidates: list[Sense] = Field(description="The likeliest first.")


class Alternative(Page):
    """A runner-up for a mention."""

    type: str | None
    confidence: float


class Mention(Page):
    """A mention in a text, with the entity that it is linked to."""

    start: int | None = Field(description="In code points. It is null for esa, which links the whole text.")
    stop: int | None
    text: str | None
    type: str | None
    confidence: float | None = Field(
        description="For detect, the commonness of the most common candidate. It is null for a given span with no link."
    )
    alternatives: list[Alternative] = Field([], description="If any were asked for, the likeliest first.")
    candidates: list[Candidate] = Field(description="Those that `mboe detect` gives, the most common first.")
    rarer_candidates: int = Field(description="How many more candidates a commonness threshold of 0 would list.")


class Annotated(BaseModel):
    """The annotation of one text."""

    lang: str
    reason: str | None = Field(None, description="Why the text was skipped, if the method cannot read its language.")
    mentions: list[Mention]
    explanations: list[Explanation] = Field([], description="With `explain`, one for every mention.")


class AnnotateResponse(BaseModel):
    """The annotation of each text, in the order of the request."""

    documents: list[Annotated]
    warnings: list[str]


class Attended(Page):
    """An entity of a text, with the attention that the classifier gave it."""

    mention: str | None
    attention: float


class Classified(BaseModel):
    """The classification of one text."""

    labels: list[str] = Field(description="One label, unless the model is multi-label or abstains.")
    reason: str | None = Field(description="Why the model abstains, if it does.")
    scores: dict[str, float]
    entities: list[Attended] = Field(description="The entities with the most attention.")
    words: list[str] = Field([], description="For a static model, the words that most favour the likeliest label.")
    entity_count: int = Field(description="The number of distinct entities that the model read.")
    lang: str
    is_adapted: bool = Field(description="Whether `mboe adapt` has fitted the model to this language.")
    part_read: float = Field(description="The share of the text that the encoder read. Entities come from all of it.")


class ClassifyResponse(BaseModel):
    """The classification of each text, in the order of the request."""

    documents: list[Classified]
    warnings: list[str]


class Name(BaseModel):
    """A phrase that refers to an entity in one wiki, with the number of links that use it."""

    lang: str
    mention: str
    links: int


class Title(BaseModel):
    """An entity's article in one language."""

    lang: str
    title: str
    url: str


class Neighbour(Page):
    """An entity whose vector is near another's."""

    cosine: float


class Entity(Page):
    """What is known of one entity."""

    lang: str = Field(description="The wiki that `title`, `lead` and `links` are from.")
    match: str = Field(description="How the key was read: qid, title, page_id, mention or disambiguation.")
    type: str | None
    type_source: str | None
    lead: str | None
    names: list[Name] = Field(description="In each built language, the most linked first.")
    titles: list[Title]
    neighbours: list[Neighbour] | None = Field(description="The nearest vectors. It is null if the entity has none.")
    links: list[Page] = Field(description="What its article links to most.")
    others: list[Page] = Field(description="What else the key may mean.")
    cut: list[str] = Field(
        description="Which of `lead`, `links`, `others`, and `names` in a language (`names.ja`), may be truncated."
    )


class EntitiesResponse(BaseModel):
    """The entities that were looked up, in the order of the request."""

    entities: list[Entity | None] = Field(description="One for each key, null where nothing has that name.")


class Match(Page):
    """An entity that a search found."""

    lang: str
    name: str = Field(description="The title or redirect that matched.")
    type: str | None
    lead: str | None


class SearchResponse(BaseModel):
    """The results of a search, and whether a larger `top` would give more."""

    matches: list[Match] = Field(description="The most linked first.")
    has_more: bool


class Language(BaseModel):
    """A language that has a dictionary, with the annotation methods that are ready for it."""

    lang: str
    methods: list[str]
    thresholds: dict[str, float] = Field(description="Each method's default threshold.")
    has_types: bool
    is_identifiable: bool = Field(description="Whether `auto` can recognise it.")


class Method(BaseModel):
    """An annotation method, and what it can do."""

    name: str
    about: str
    has_places: bool = Field(description="Whether its links have a start and a stop.")
    chooses_sense: bool = Field(description="Whether it chooses among a mention's candidates.")
    explains: bool = Field(description="Whether it takes `explain`.")


class Info(BaseModel):
    """What the data folder offers, and the limits on a request."""

    languages: list[Language]
    methods: list[Method]
    default_method: str
    models: list[str]
    adapted: dict[str, list[str]] = Field(description="For each model, the languages that it is adapted to.")
    text_readers: list[str] = Field(description="The models that read the text too, and not its entities alone.")
    wikipedias: list[str] = Field(description="Every language code. A model reads one that is not built as text alone.")
    own_names: int = Field(description="How many of your own names the server has, from `--names`.")
    own_names_error: str | None = Field(description="Why their file cannot be read now, if it cannot.")
    data_flag: str = Field(description="The `--data` flag, if a command needs one to reach this data folder.")
    max_request_bytes: int = MAX_REQUEST_BYTES
    max_texts: int = MAX_TEXTS
    max_keys: int = MAX_KEYS


class Refusal(BaseModel):
    """The body of an error response."""

    detail: str = Field(description="The cause and the fix.")
