"""From a function to a twin whose steps ask the runtime first."""
