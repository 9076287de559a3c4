"""Would every replica be admitted, scheduled and started? Asked before anything is written.

A lasting lack of permission is "could not tell", and admission's refusal is "does not fit". A
passing fault, `OutOfTime` included, is raised: it says nothing about the change.
"""
