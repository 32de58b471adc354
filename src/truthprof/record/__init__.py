"""Launching and following processes, and deciding when and how their threads are sampled."""
