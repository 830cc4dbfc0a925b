"""What rewritten code calls in place of each call, operator, attribute and item."""
