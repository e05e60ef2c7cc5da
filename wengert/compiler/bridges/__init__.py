"""Other array libraries. Each is imported only when a program uses it."""
