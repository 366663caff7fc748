"""The explorer of `mboe serve`: a web page and a JSON API that read a data folder, and never change it.

`server.py` starts it. `routes.py` has the API, whose requests and responses are in `schemas.py`. `texts.py` annotates
and classifies, `state.py` keeps models loaded, and `guards.py` limits what clients can do. The page is in `static/`.
"""

# The default address.
HOST = "127.0.0.1"
PORT = 8000
