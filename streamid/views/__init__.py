"""Figures and templates, shared by the live page and the report."""
