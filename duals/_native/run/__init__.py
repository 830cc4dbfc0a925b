"""Stage 4: call the machine code from Python, and NumPy between its regions."""
