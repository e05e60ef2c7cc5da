"""From tensors to loops over buffers."""
