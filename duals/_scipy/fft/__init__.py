"""Rules for scipy.fft."""
