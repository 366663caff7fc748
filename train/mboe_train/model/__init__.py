"""The classifier: its network, its recipes and settings, and how it reads and classifies documents."""
