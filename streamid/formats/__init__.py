"""Payload bytes to records, and back."""
