"""Statistics: arrays in, values out. Nothing here reads or writes a file."""
