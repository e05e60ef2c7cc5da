"""Derivatives that are library code, which users reach through Wengert's own names."""
