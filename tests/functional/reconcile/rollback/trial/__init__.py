"""Seeded changes that go wrong, or only look so: `python -m` this package runs many of them."""
