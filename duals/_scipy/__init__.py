"""What duals knows of SciPy, by subpackage.

Earlier layers import this only inside a function, once they have met something of SciPy's. How SciPy's
own conversions are answered is in `_tricks`.
"""
