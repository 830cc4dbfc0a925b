"""How each operation becomes native: as a primitive, a pattern of access, or a formula. See `lower.py`."""
