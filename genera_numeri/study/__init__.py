"""numbers.toml and records to the ledger. `compute` lists the sources of numbers."""
