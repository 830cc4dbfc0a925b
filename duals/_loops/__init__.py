"""The loop as an operation: recording its body, running it, reversing it, and making trips side by side."""
