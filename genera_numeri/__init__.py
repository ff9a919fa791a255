"""Regenerate the numbers of a paper from the raw logs of its LLM evaluations."""
