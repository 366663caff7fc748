"""A language with its fits, in a form that can be handed on. A pack that is read comes from a stranger."""
