"""Readers for the formats that Wikimedia publishes: XML pages, SQL tables and Wikidata's JSON, plain or compressed."""
