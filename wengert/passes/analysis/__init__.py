"""Questions about the IR that several passes ask. Nothing here changes it."""
