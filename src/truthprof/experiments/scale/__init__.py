"""Runs a program at several sizes, and finds what grows faster than its input."""
