"""Times two commands against each other, and finds where the time moved."""
