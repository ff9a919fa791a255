"""Model files by their hashes: hashing, comparing, and the manifest that stands in for them."""
