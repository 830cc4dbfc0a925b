"""The interpreters, one a file. None imports another."""
