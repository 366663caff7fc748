"""What kind of thing each entity is: from Wikidata, from a larger wiki, or learned from the wiki itself."""
