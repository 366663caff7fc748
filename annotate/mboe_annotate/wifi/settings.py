"""The wikifier's tuned constants, each with its reason.

Facts of spelling, such as the most letters that are read as initials, stay beside the code that uses them.
"""

from typing import NamedTuple


class Settings(NamedTuple):
    """This is a named tuple, and not a dataclass, so that kernels can read it."""

    # Proposing. A candidate's *prior* is its generator's own rough estimate that it is a link.

    # Under this prior a candidate is hopeless, and dropping it before its features are computed saves most of the time.
    # A word's reading in lower case is hopeless too, if it has under this share of the word's uses.
    min_prior: float = 0.007
    # The senses of one phrase that are proposed. This bounds the work for each span.
    max_senses: int = 8
    # Only a candidate with this prior supports others: as a full name, or as context. A common word needs it to
    # be proposed at all, unless it is a profession.
    firm_prior: float = 0.05
    # A longer run of capitalised words is a list or a heading. This also bounds the work for each span.
    longest_name: int = 16
    # A word may be a suffix if this share of the links with it mean the same as the name before it. In the English
    # sample, "Inc" and "Corporation" are over this, and "Records" and "University" are far under it.
    suffix_probability: float = 0.12

    # Features.

    # The tokens that share one context. That many have about as many entities as relatedness has bits for.
    passage_tokens: int = 400
    # Relatedness is estimated from a sample of inlinks, so that its cost does not grow with the wiki. An entity of the
    # context is read once for each passage, and a candidate once for each mention.
    context_inlinks: int = 2048
    candidate_inlinks: int = 256

    # Training. Editors leave many right links unmade, so a span without a label is unlabelled, and not negative. A
    # *link rate* is the share of a kind of wanted mention that they do link. It is 1 for a common word.

    # They link most names, though not in every place.
    name_link_rate: float = 0.5
    # They are told not to link well-known people, organisations and places.
    famous_link_rate: float = 0.02
    # They seldom link professions, which users do want. The rate is a half for a word that has this share of its links
    # in the leads of biographies, and falls with the square of that share.
    role_share: float = 0.035
    # EM is slow to raise such rare labels, so they also weigh more: one over their link rate, to this power.
    role_weight_power: float = 0.3
    # An entity is famous if this share of all articles link to it. Its labels then also weigh more, since a name is
    # linked more often in a rare sense than in its famous one.
    famous_share: float = 0.0015
    # News shortens a company's name to a word of its own, as "Merrill" for Merrill Lynch, far more often than the wiki.
    # Such labels have this weight, so that the trees do not take that word for a surname.
    short_form_weight: float = 30.0
    # More text than this makes the fit slower, and the model no better.
    training_characters: int = 6_000_000
    # With fewer labelled spans than this, the wiki's own trees would only learn noise.
    min_labelled_spans: int = 10_000
    # The trees that a wiki adds to the general model. Linking slows with each tree, so they are few.
    trees: int = 40

    # Scoring.

    # Text in lower case is mostly chat, with far fewer names than the lower-cased articles that the model learns from.
    # So a truecased name's probability is multiplied by sigmoid(chat_steepness * (1 - its feature `chat_doubt`)).
    chat_steepness: float = 3.0
    # Top-label calibration multiplies the odds of a span's best candidate by this, which fits editors' own links.
    calibration: float = 2.5

    # Selecting. F1 on gold links is flat from 0.5 to here, where fewer of the links are wrong.
    threshold: float = 0.6


SETTINGS = Settings()


class Borrowing(NamedTuple):
    """The constants of borrowed names."""

    # The lender's most linked names that are kept. This many add under 100 MB to a pack.
    most_names: int = 1_000_000
    # Longer names are titles of works, which are seldom written word for word in another language.
    longest_name: int = 5
    # The senses that are kept for each form of a name.
    max_senses: int = 3
    # Only a name with this many links is also read as one word, as "Cape Town" is in "Кейптаун".
    min_joined_links: int = 3
    # The probability that a text writes one of the lender's words unchanged.
    same_word_probability: float = 0.3
    # A chain of letters underrates real words, so each letter multiplies the odds of an unknown word by this.
    unknown_letter_odds: float = 1.25
    # The odds that a word is a common one and no name: if it has a capital inside a sentence, and if nothing marks it.
    marked_common_odds: float = 0.3
    unmarked_common_odds: float = 20.0
    # Under this prior a borrowed name is hopeless.
    min_prior: float = 0.07
    # The lender is not asked about a name that this wiki has linked so often, in the same sense, which saves time.
    settled_links: int = 8
    # A word between two others is left out of a name if this share of links run across it.
    min_bridging: float = 0.2
    # Training hides this share of the pages that both wikis have, so that editors' links label borrowed names. It
    # also hides this share of those, and of rare words, from the lender, to show it names that neither wiki has.
    hidden_pages: float = 0.25
    hidden_from_lender: float = 0.45
    # News puts a person's name beside other capitals, as in "Texas Rick Perry", far more often than a wiki does. Such a
    # label has this weight, and so do the spans that overlap it.
    adjoined_person_weight: float = 25.0


BORROWING = Borrowing()


class Given(NamedTuple):
    """The constants of given spans and of columns."""

    # A given span wants a link, so even its rare senses are proposed, up to this many and down to this prior.
    max_senses: int = 24
    min_prior: float = 1e-4
    # A span of more tokens is a clause, and gets no link. This also bounds the work for each span.
    longest_span: int = 32
    # The rough probability that a word outside a span's core adds nothing: a plain word or a title, and any other. The
    # last is for all that follows a comma or a bracket. The trees correct these.
    plain_word_coverage: float = 0.3
    other_word_coverage: float = 0.03
    aside_coverage: float = 0.1
    # The same for a span that is misspelt, or that is only a part of a title.
    respelt_coverage: float = 0.1
    # A word that means a concept, or a name, has up to about this many uses in lower case for each link to it. A
    # pronoun has far more.
    uses_per_concept_link: float = 2000.0
    uses_per_name_link: float = 300.0
    # A title that has all of a span's words is proposed if it has this share of the links to all such titles.
    min_title_share: float = 0.02
    # The likelihood of the user's type for an entity that has another. Taggers confuse the types of things, and a
    # concept may have none, but a person is seldom taken for anything else.
    other_type: float = 0.1
    other_type_than_person: float = 1e-4
    # And its likelihood for a name that has no page, which may have any of the four.
    type_of_new_name: float = 0.25
    # The least probability of a span's link, and of a cell's. Most given spans have a page, and more cells lack one.
    threshold: float = 0.1
    column_threshold: float = 0.5


GIVEN = Given()


class Adapting(NamedTuple):
    """The constants of a fit on a user's gold links."""

    # The trees that it adds. They are small, and each sees few features, since a few hundred links are soon overfitted.
    trees: int = 100
    # With fewer distinct candidates than this, it adds none.
    min_examples: int = 100
    # The model's own probabilities count as this many of the user's documents, against their counts of each cue.
    phrase_weight: float = 1.0
    usual_entity_weight: float = 4.0
    # A span that is no link teaches nothing if the model gives it less than this.
    min_probability: float = 0.002
    # The adapted model is kept if it wins in this share of bootstrap samples of the cross-validated documents.
    min_chance_of_gain: float = 0.9


ADAPTING = Adapting()
