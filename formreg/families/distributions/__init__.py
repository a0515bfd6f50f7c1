"""The distributions that users name as `family=`, one to a file."""
