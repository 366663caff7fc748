"""Label the links that the wikifier proposes in a Wikipedia article as right or wrong, each with a sample weight.

The detector, which decides whether to link, is trained and scored on these labels. They are weak supervision: editors
link a thing only once, and leave well-known things alone, so a link that they did not make need not be wrong.
"""

import numpy as np

from mboe_annotate.batches.columns import Columns, hash_pairs, indexes_in
from mboe_annotate.entity_types.kinds import COMMON
from mboe_core.arrays import Array

# The sample weight of a link on a whole name that nothing in the article supports, which is labelled wrong. On
# Wiki-Fair, any value from 0 to 0.3 gives the same F1 within a point.
UNLINKED_NAME_SAY = 0.1
# A name is well known if editors have linked it this often in prose, and if that is this share of its phrase's links.
# On Wiki-Fair, values of 5 and 0.5 do as well.
WELL_KNOWN_LINKS = 10
WELL_KNOWN_SHARE = 0.3
# A concept describes people, as "composer" does, if this share of its links are in the leads of articles on people. The
# value was chosen on Wiki-Fair, where a lower one lets in "film".
DESCRIBES_PEOPLE = 0.2


def verdicts(rows: Columns, linked: Array) -> tuple[Array, Array]:
    """Return a label (whether the link is right) and a sample weight for each proposed link.

    A link is right if the editors made it, there or at another occurrence of the phrase. Where no link of theirs
    conflicts, it is also right if other evidence supports it: the entity is linked elsewhere in the article, is a
    well-known name, or is a concept that describes people.

    `rows` has the detector's features and the editors' labels. `linked` has the hashed pairs of a page id and an entity
    that the page links or is about.
    """
    is_labelled = rows["entity"] == rows["gold"]
    is_concept = rows["kind"] == COMMON
    # No link of the editors, and no longer phrase, conflicts with this one.
    is_open = (rows["gold"] < 0) & ~rows["is_overlapped"] & (rows["longest_around"] <= 0)
    # The entity is the phrase's main sense, and is usually written in this letter case. `case_fit` is the share of its
    # links that are capitalised, negated for a lower-case mention, so `% 1` gives the share in the mention's case.
    is_usual = (rows["commonness"] >= 0.5) & (rows["case_fit"] % 1 >= 0.5)
    is_linked_elsewhere = indexes_in(linked, hash_pairs(rows["page_id"], rows["entity"])) < len(linked)
    describes = is_concept & (rows["describes_people"] >= DESCRIBES_PEOPLE) & rows["is_name"] & ~rows["runs_on"]
    is_well_known = (rows["capitalised"] >= WELL_KNOWN_LINKS) & (rows["share_in_prose"] >= WELL_KNOWN_SHARE)
    is_borne_out = is_usual & (describes | is_linked_elsewhere & ~is_concept) | is_well_known & rows["is_whole_name"]
    is_right = is_labelled | is_open & is_borne_out
    # Some right links that are not the editors' own get a weight of 0: the repeat of a name may be part of another
    # name, and that of a concept may not be worth a link.
    is_unknown = is_right & ~rows["is_anchor"] & (rows["runs_on"] | is_concept & ~describes)
    return is_right, np.where(is_open & ~is_right & rows["is_whole_name"], UNLINKED_NAME_SAY, ~is_unknown)
