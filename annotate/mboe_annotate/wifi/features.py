"""What the two models see: of each sense of a mention, and then of the mention with the sense that won."""

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import COMMON, LOC, MISC, ORG, PER
from mboe_annotate.wifi import relatedness as graph_features
from mboe_annotate.wifi.counts import BESIDE_ENTITY, BESIDE_LINK, BESIDE_PHRASE, Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.lines import count_in_document, share_in_document
from mboe_annotate.wifi.names import is_beside_person, name_features
from mboe_annotate.wifi.spans import best_around
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import IS_CHARACTER, IS_NUMBER, IS_WORD, LOWER_CASE

LOCAL_TERMS = 44
MIN_TERM_WEIGHT = 0.05
_KINDS = {"is_common": COMMON, "is_person": PER, "is_organisation": ORG, "is_place": LOC, "is_other_name": MISC}
_RELATIVE = ("relatedness", "most_related", "given_terms", "best_article", "mean_article")

OF_SENSE = (
    *("commonness", "rank", "links", "is_name", "key_links", "senses", "case", "case_fit", "case_link_probability"),
    *graph_features.FEATURES,
    *(f"{name}_behind" for name in _RELATIVE),
    *("elsewhere", "title_words", "title_in_doc", "title_in_passage", "title_numbers_missing"),
    *("word_before", "word_after", "tokens"),
    *_KINDS,
    *("beside_person", "beside_person_elsewhere"),
)
OF_LINK = (
    *OF_SENSE,
    *("certainty", "link_probability", "seen", "case_seen", "case_linked", "characters", "doc_tokens"),
    *("position", "frequency", "entity_frequency", "first_position", "spread", "inside_share"),
    *("longest_around", "likeliest_around", "name_like", "shape", "runs_on_elsewhere", "is_whole_name"),
    *(
        f"{name}_{side}"
        for name in ("shape", "touches", "linked", "name_like", "runs_on")
        for side in ("before", "after")
    ),
)


def _context(mentions: pl.DataFrame, senses: pl.DataFrame) -> pl.DataFrame:
    """The mentions that are likely to be links to their most common sense, with how likely as `prior`."""
    return (
        mentions.filter(pl.col("is_likely") & (pl.col("longest_around") <= 0))
        .join(senses.filter(rank=0), "key", maintain_order="left")
        .with_columns(prior=pl.col("case_link_probability") * pl.col("commonness") ** 2)
        .filter(pl.col("prior") >= MIN_TERM_WEIGHT)
        .select("doc", "passage", "first", "last", "key", "entity", "prior")
    )


def _terms(context: pl.DataFrame, passages: pl.DataFrame) -> pl.DataFrame:
    """For each passage, its own strongest terms, and at half weight those that its document repeats the most."""

    def strongest(scope: str, count: int) -> pl.DataFrame:
        terms = context.group_by(scope, "entity").agg(
            pl.col("key").first(), pl.col("prior").max(), total=pl.sum("prior")
        )
        return terms.sort(scope, -pl.col("total"), "entity").filter(pl.int_range(pl.len()).over(scope) < count)

    distant = passages.join(
        strongest("doc", graph_features.MAX_TERMS - LOCAL_TERMS), "doc", maintain_order="left_right"
    )
    both = pl.concat(
        [strongest("passage", LOCAL_TERMS), distant.drop("doc").with_columns(pl.col("prior") / 2)], how="diagonal"
    )
    return both.unique(["passage", "entity"], keep="first", maintain_order=True).sort("passage", maintain_order=True)


def _nearest_terms(mentions: pl.DataFrame, context: pl.DataFrame) -> dict[str, np.ndarray]:
    entity = np.append(context["entity"].to_numpy(), np.int32(-1))
    before = np.searchsorted(np.maximum.accumulate(context["last"].to_numpy()), mentions["first"].to_numpy(), "right")
    after = np.searchsorted(context["first"].to_numpy(), mentions["last"].to_numpy())
    doc = np.append(context["doc"].to_numpy(), -1)
    mention_doc = mentions["doc"].to_numpy()
    return {
        side: np.where(doc[at] == mention_doc, entity[at], -1)
        for side, at in (("before", before - 1), ("after", after))
    }


def _title_features(lexicon: Lexicon, scan: Scan, mentions: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """How much of a title the text has: "Texas" for Paris, Texas, or "1998" for the 1998 World Cup."""
    entities = rows["entity"].unique().to_numpy()
    titles = lexicon.scan(lexicon.describe(entities)["title"], with_keys=False).tokens
    is_word = titles.shape & (IS_WORD | IS_CHARACTER) > 0
    words = pl.DataFrame(
        {
            "entity": entities[titles.doc[is_word]],
            "word": titles.word[is_word],
            "is_number": titles.shape[is_word] & IS_NUMBER > 0,
        }
    )
    # A token belongs to the passage of the mention before it, or for want of one in its document, of the next.
    places = mentions.select("first", "doc", "passage").unique("first", maintain_order=True)
    present = (
        pl.DataFrame(
            {"first": np.arange(len(scan.tokens.doc), dtype=np.int32), "doc": scan.tokens.doc, "word": scan.tokens.word}
        )
        .join(words, "word", "semi")
        .join(places, ["first", "doc"], "left")
        .sort("first")
        .with_columns(pl.col("passage").forward_fill().backward_fill().over("doc"))
    )
    return (
        rows.select("doc", "passage", "entity")
        .unique()
        .join(words, "entity")
        .join(present.select("doc", "word", in_doc=True).unique(), ["doc", "word"], "left")
        .join(present.select("passage", "word", in_passage=True).unique(), ["passage", "word"], "left")
        .group_by("passage", "entity")
        .agg(
            title_words=pl.len(),
            title_in_doc=pl.col("in_doc").sum() / pl.len(),
            title_in_passage=pl.col("in_passage").sum() / pl.len(),
            title_numbers_missing=(pl.col("is_number") & pl.col("in_passage").is_null()).sum(),
        )
    )


def _with_person_features(counts: Counts, scan: Scan, mentions: pl.DataFrame) -> pl.DataFrame:
    is_beside = is_beside_person(counts, scan.tokens, mentions["first"].to_numpy(), mentions["last"].to_numpy())
    mentions = mentions.with_columns(beside_person=is_beside)
    return mentions.with_columns(beside_person_elsewhere=share_in_document(pl.col("beside_person")))


def of_senses(
    counts: Counts, graph: Graph, scan: Scan, mentions: pl.DataFrame, senses: pl.DataFrame, wanted: pl.Expr
) -> pl.DataFrame:
    """A row with OF_SENSE for each sense of each wanted mention. Its rows are together, the most common first."""
    context = _context(mentions, senses)
    rows = mentions.with_columns(**_nearest_terms(mentions, context)).filter(wanted)
    rows = _with_person_features(counts, scan, rows).join(senses, "key", maintain_order="left_right")
    terms = _terms(context, mentions.select("doc", "passage").unique(maintain_order=True))
    rows = rows.hstack(graph_features.relatedness(graph, terms, rows))

    by_key = context.group_by("doc", "entity", "key").agg(by_this_key=pl.max("prior"))
    in_all = by_key.group_by("doc", "entity").agg(named=pl.sum("by_this_key"))
    entity, words = rows["entity"].to_numpy(), scan.tokens.word
    word_fits = {
        name: counts.of_words(BESIDE_ENTITY, words[token.to_numpy()], side, entity)
        / (rows["generality"] + 2).to_numpy()
        for side, (name, token) in enumerate((("word_before", rows["first"] - 1), ("word_after", rows["last"])))
    }
    capitals = (pl.col("capitalised") + 0.5) / (pl.col("links") + 1)
    return (
        rows.with_columns(**word_fits)
        .join(in_all, ["doc", "entity"], "left", maintain_order="left")
        .join(by_key, ["doc", "entity", "key"], "left", maintain_order="left")
        .join(
            _title_features(counts.lexicon, scan, mentions, rows), ["passage", "entity"], "left", maintain_order="left"
        )
        .with_columns(
            *((pl.col(name).max().over("mention") - pl.col(name)).alias(f"{name}_behind") for name in _RELATIVE),
            *((pl.col("kind") == kind).alias(name) for name, kind in _KINDS.items()),
            elsewhere=(pl.col("named").fill_null(0) - pl.col("by_this_key").fill_null(0)).round(6),
            case_fit=pl.when(pl.col("case") == LOWER_CASE).then(-capitals).otherwise(capitals),
        )
    )


def of_links(counts: Counts, scan: Scan, chosen: pl.DataFrame) -> pl.DataFrame:
    """Add the rest of OF_LINK to the winning senses, which have their probability as `certainty`."""
    tokens, first, last = scan.tokens, chosen["first"].to_numpy(), chosen["last"].to_numpy()
    is_lower = chosen["case"].to_numpy() == LOWER_CASE
    likelihood = (chosen["case_link_probability"] * chosen["certainty"]).to_numpy().astype(np.float32)
    columns = {
        "characters": tokens.stop[last - 1] - tokens.start[first],
        "likeliest_around": best_around(first, last, likelihood) - likelihood,
        "name_like": counts.capitalised_share(tokens.word[first]),
        "shape": tokens.shape[first],
        "touches_before": tokens.stop[first - 1] == tokens.start[first],
        "touches_after": tokens.stop[last - 1] == tokens.start[last],
    }
    for side, (name, token) in enumerate((("before", first - 1), ("after", last))):
        word = tokens.word[token]
        linked, seen = (counts.of_words(what, word, side, is_lower) for what in (BESIDE_LINK, BESIDE_PHRASE))
        columns[f"linked_{name}"] = (linked + 1) / (seen + 5)
        columns[f"shape_{name}"] = tokens.shape[token]
        columns[f"name_like_{name}"] = counts.capitalised_share(word)
    phrase, position = ("doc", "key"), pl.col("position")
    return name_features(counts, scan, chosen).with_columns(
        **columns,
        frequency=count_in_document("key"),
        entity_frequency=count_in_document("entity"),
        first_position=position.min().over(phrase),
        spread=(position.max() - position.min()).over(phrase),
        inside_share=share_in_document(pl.col("longest_around") > 0),
    )
