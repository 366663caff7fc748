"""Read classification data sets, each in its own layout, into a `Task`.

The data sets that have a name are registered here. Functions are given as "module:name", and imported when needed.
"""

# For each task, the function that reads it from a folder.
TASKS = {"sib200": "mboe_train.tasks.sib200:read_sib200", "ted": "mboe_train.tasks.ted:read_ted"}
# For each task that mboe can download, the function that does so. The readers of these tasks take a third argument:
# the languages whose dictionaries are built.
FETCHERS = {"sib200": "mboe_train.tasks.sib200:fetch_sib200", "ted": "mboe_train.tasks.ted:fetch_ted"}
