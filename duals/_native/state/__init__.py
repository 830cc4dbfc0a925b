"""What `f` reads besides its inputs, so that compiled code runs only while that is unchanged."""
