"""`jit`: trace a call into a graph, plan fused loops over it, and compile them with LLVM."""
