"""Gram matrices, and the ways to solve with them."""
