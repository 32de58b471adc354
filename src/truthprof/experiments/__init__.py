"""Runs programs under chosen conditions, and compares the results."""
