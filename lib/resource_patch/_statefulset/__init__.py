"""The live application: what we read of it, what we would change, and every write."""
