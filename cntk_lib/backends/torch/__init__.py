"""Plain torch: differentiable, on any device, and the reference for the others."""
