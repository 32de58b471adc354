"""Measures whether a profiler tells the truth. docs/audit.md gives the method."""
