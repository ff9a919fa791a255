"""The bytes of a bundle: checksums, inventory, redaction and the model manifest."""
