"""Seeded changes on hostile clusters: `python -m` this package runs many of them."""
