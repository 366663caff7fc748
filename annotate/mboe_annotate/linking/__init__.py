"""What all linking methods share: the `Linker` interface, the user's own names, coreference and hub titles."""
