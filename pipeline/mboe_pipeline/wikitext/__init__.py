"""Wikitext to links and plain prose, in time linear in the page.

As in MediaWiki, `preprocess` first settles comments, extension tags and templates. `blocks`, `inline` and `links`
then read what is left. `scanner` runs them over a batch of pages.
"""
