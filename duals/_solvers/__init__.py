"""What all solvers share, and `root`. Nothing here needs SciPy until a matrix is sparse."""
