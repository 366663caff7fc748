"""Loading Wikidata's sitelinks, and passing items on to the languages that are built."""
