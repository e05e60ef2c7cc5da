"""The building blocks of linear algebra, over the IR's ops in `primitives`.

Each takes one matrix of floats, checks nothing, never raises, and has its derivatives. `arguments` is how the public
functions of `numpy.linalg` and `scipy.linalg` get from theirs to these.
"""
