"""Questions about entities: which one a name is, what is known of it, and which ones a text has."""
