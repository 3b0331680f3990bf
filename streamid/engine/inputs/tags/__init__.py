"""Each tag on its own, reading by reading: its newest value, its mean since the last tick, and its faults."""
