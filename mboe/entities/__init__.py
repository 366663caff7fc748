"""Looking up entities by a name or an id, searching their titles, and describing them. No running text is read here."""
