"""Running `f`: binding its arguments, trying again in another way, and confirming a doubtful result."""
