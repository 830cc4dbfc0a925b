"""Benchmarks: `tox -e bench`. They are no part of the test run."""
