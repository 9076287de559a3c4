"""The only code that knows ops: what a charm holds, and how its instances work together."""
