"""Several applications change at once, through the hooks' own loop, on seeded random clusters.

python -m tests.functional.preflight.differential.moving --cases 1000
"""
