"""Code generators. Each starts from the loop dialect."""
