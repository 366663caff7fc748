"""The scanner, which turns wikitext into plain prose and links, in time linear in the size of the page.

As in MediaWiki, a page is read in two passes:

1. `preprocess` removes comments, handles extension tags such as `<ref>`, and has `templates` expand or remove each
   template.
2. `blocks` reads the result line by line. It calls `inline` for the markup within a line, and `links` for wikilinks.

`scanner` runs both passes over a batch of pages, and is the entry point. `page` defines the state that they share, and
`syntax` compiles a wiki's settings into the arrays that they read.
"""
