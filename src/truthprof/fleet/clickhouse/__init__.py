"""The store for a fleet: its tables, and how windows go in and answers come out."""
