"""Operation classes, the table of operations, tags and dispatch."""
