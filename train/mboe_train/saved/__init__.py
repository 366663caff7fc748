"""Models on disk: saved, exported and found again."""
