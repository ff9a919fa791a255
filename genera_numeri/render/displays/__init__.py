"""The tables and figures of a study, made from its ledger and from nothing else."""
