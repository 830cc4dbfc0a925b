"""What stands in for the functions of NumPy and Python that no dispatch reaches."""
