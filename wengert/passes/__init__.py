"""IR to IR. A pass takes a function and gives a new one, with its callees rewritten too."""
