"""The steps of each command. A workflow returns a `Result` and prints nothing."""
