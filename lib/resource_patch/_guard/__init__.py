"""The guard rolls a change back when no charm is left running, and hooks follow the same rule.

Its image has no lightkube, so these modules and all that they import use only the standard library.
"""
