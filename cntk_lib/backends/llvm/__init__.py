"""Fused code for the CPU, traced from Python and compiled by LLVM."""
