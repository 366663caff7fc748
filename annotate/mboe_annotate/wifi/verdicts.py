"""What an article says of a link that the wikifier might make in it. The detector learns this, and the fit scores it.

Editors link a thing once, and leave well-known ones alone. So a link that they did not make need not be wrong.
"""

import numpy as np

from mboe_annotate.batches.columns import Columns, paired, places_in
from mboe_annotate.entity_types.kinds import COMMON
from mboe_core.arrays import Array

# A link on a whole name that nothing in the article bears out counts as this much of an error. On Wiki-Fair, any value
# from 0 to 0.3 gives the same F1 within a point.
UNLINKED_NAME_SAY = 0.1
# A name is well known if editors have linked it this often in prose, and if that is this share of its phrase's links.
# On Wiki-Fair, 5 and a half do as well.
WELL_KNOWN_LINKS = 10
WELL_KNOWN_SHARE = 0.3
# A concept says what people are, as "composer" does, if this share of its links are in the leads of people's articles.
# It was chosen on Wiki-Fair, where a lower one lets in "film".
DESCRIBES_PEOPLE = 0.2


def verdicts(rows: Columns, linked: Array) -> tuple[Array, Array]:
    """Whether each link is right, and how much say that has. `linked` has the pairs of page and entity."""
    is_labelled = rows["entity"] == rows["gold"]
    is_concept = rows["kind"] == COMMON
    is_open = (rows["gold"] < 0) & ~rows["is_overlapped"] & (rows["longest_around"] <= 0)
    # The phrase, in this case, means the entity more often than not.
    is_usual = (rows["commonness"] >= 0.5) & (rows["case_fit"] % 1 >= 0.5)
    is_linked_elsewhere = places_in(linked, paired(rows["page_id"], rows["entity"])) < len(linked)
    describes = is_concept & (rows["describes_people"] >= DESCRIBES_PEOPLE) & rows["is_name"] & ~rows["runs_on"]
    is_well_known = (rows["capitalised"] >= WELL_KNOWN_LINKS) & (rows["share_in_prose"] >= WELL_KNOWN_SHARE)
    is_borne_out = is_usual & (describes | is_linked_elsewhere & ~is_concept) | is_well_known & rows["is_whole_name"]
    is_right = is_labelled | is_open & is_borne_out
    # The repeat of a name may be part of another name, and that of a concept may not be worth a link.
    is_unknown = is_right & ~rows["is_anchor"] & (rows["runs_on"] | is_concept & ~describes)
    return is_right, np.where(is_open & ~is_right & rows["is_whole_name"], UNLINKED_NAME_SAY, ~is_unknown)
