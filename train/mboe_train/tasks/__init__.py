"""Data sets, read in their own layouts. Each that has a name is registered here, with the function that reads it."""

TASKS = {"sib200": "mboe_train.tasks.sib200:read_sib200", "ted": "mboe_train.tasks.ted:read_ted"}
# Those that mboe downloads. Their readers also take the languages that are built.
FETCHERS = {"sib200": "mboe_train.tasks.sib200:fetch_sib200", "ted": "mboe_train.tasks.ted:fetch_ted"}
