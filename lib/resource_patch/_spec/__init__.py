"""What was asked for, read from config, a `Spec` or the drop-in into plain values."""
