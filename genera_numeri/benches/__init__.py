"""Public datasets to bench files, and what the engine will make of those files."""
