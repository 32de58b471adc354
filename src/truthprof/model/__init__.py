"""The model of a profile, its transformations and its statistics."""
