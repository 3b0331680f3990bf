"""Identification by integral projections (V. V. Zakharov). Section numbers in this package are the paper's."""
