"""Ways to show a profile. They only read it."""
