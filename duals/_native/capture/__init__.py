"""Python's own loops under `jit`: their blocks become functions, and their state becomes carries."""
