"""From the parsed function to the last form that has tensors and no transforms."""
