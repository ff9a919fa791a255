"""Bytes to records, one module or package for each format."""
