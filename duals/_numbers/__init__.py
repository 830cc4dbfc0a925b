"""Numbers built by hand, and the elementary functions that keep their types."""
