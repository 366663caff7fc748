"""The usual case of words, which a build learns and which is restored in text that has lost it."""
