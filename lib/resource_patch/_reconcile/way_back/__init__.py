"""The way back from a change: record it, arm its guard, judge it, and roll it back."""
