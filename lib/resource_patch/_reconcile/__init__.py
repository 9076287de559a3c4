"""Observe, decide, act. Start reading at `loop`, and go on to `decide`."""
