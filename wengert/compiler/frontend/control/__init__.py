"""Run-time branches and loops: the abstract values that their paths join in, and the regions that carry those."""
