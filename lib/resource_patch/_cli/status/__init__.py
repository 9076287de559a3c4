"""`status`: what the sizes are doing, for one application or for a whole model."""
