"""scipy.special: a file of rules for each family of ufuncs, and composites for the rest."""
