"""Fused code for CUDA."""
