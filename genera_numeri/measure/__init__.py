"""Engines and jobs: new logs from llama.cpp."""
