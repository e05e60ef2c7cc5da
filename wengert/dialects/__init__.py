"""The IR: the `wg` tensor dialect, the `loop` dialect that it lowers to, and the builder for both."""
