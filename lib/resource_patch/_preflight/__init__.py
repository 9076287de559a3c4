"""Would every replica be admitted, scheduled and started? Asked before anything is written.

A missing permission gives "could not tell", and a refusal by admission gives "does not fit".
Temporary faults, `OutOfTime` included, are raised, since they say nothing about the change.
"""
