"""The explorer: a page and a JSON API over a data folder, which they only read."""

HOST = "127.0.0.1"
PORT = 8000
