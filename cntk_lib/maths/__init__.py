"""Formulas and tables, written once for all back ends."""
