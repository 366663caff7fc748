"""Evaluating linking: overlap on parallel documents, a person's judgements of a sample, and scores on gold links."""
