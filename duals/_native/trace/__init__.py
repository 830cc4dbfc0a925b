"""Stage 1: run `f` on tracers, and record its operations as a graph."""
