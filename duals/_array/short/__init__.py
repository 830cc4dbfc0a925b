"""Short numbers: scalar handles of forward mode that hold their value and derivatives as Python floats.

Their arithmetic makes one object a step and needs no array. `layouts.py` converts between the floats and a
tracer, `steps.py` writes the methods from the table's rules, and `classes.py` gives them to a handle's class.
"""
