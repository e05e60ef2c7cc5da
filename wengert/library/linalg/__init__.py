"""The building blocks of linear algebra, over the IR's ops in `primitives`.

Each takes one matrix of floats, checks nothing, never raises, and has its derivatives. `arguments` adapts the
arguments of `numpy.linalg`'s and `scipy.linalg`'s functions to these.
"""
