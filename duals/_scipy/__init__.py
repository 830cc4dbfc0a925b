"""All that duals knows of SciPy."""
