"""numbers.toml as typed values: one module for each group of sections."""
