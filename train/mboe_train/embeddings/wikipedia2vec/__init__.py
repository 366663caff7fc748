"""Words and entities in one space, trained as Wikipedia2Vec trains them, from the tables."""
