"""`scan`, `while_loop` and `vmap`. Each is a Python loop that becomes one operation where that is sound."""
