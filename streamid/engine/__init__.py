"""Readings, labs and the time in; forecasts and receipts out. No socket, clock, thread or file."""
