"""The transforms: functions from a function to its derivative."""
