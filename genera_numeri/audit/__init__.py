"""The ledger against what people wrote: a paper or a model card."""
