"""Plain float arrays that come to hold our numbers."""
