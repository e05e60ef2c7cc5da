"""Ways to look at a compilation."""
