"""Rewrites that apply at every stage."""
