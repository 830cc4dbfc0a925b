"""NumPy's Fourier transforms."""
