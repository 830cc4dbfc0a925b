"""Stage 2: fuse the graph into loops over buffers, and put them in order."""
