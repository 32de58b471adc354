"""One module for each file format.

A reader has `recognises(source)` and `read(source)`. A writer has `write(profile, metric)`, which yields bytes.
"""
