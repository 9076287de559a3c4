"""Reach a cluster as kubectl would."""
