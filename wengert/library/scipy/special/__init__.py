"""`scipy.special`. Values are as accurate as SciPy's, and derivatives keep their digits, to second order at least."""

from wengert.library.scipy.special import bessel, gamma, incomplete, information, log_space, normal

__all__ = ["bessel", "gamma", "incomplete", "information", "log_space", "normal"]
