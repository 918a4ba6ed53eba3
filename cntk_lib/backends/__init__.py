"""The ways to fill a tile, and the choice among them."""
