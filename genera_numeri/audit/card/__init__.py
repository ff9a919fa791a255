"""A Markdown card against a ledger, and against itself."""
