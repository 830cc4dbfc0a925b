"""Stage 3: LLVM text for the plan, and machine code for the text."""
