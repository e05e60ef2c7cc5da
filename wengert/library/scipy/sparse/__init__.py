"""SciPy's sparse matrices and arrays.

Whatever its format, a matrix is a list of entries, in which duplicates add up. Their places are integers, which no
derivative touches, and their values are gathered, scaled and summed by ordinary code.

| module | job |
| --- | --- |
| `construct`, `csgraph`, `linalg` | the functions of SciPy's modules of these names |
| `formats` | the classes |
| `indexing` | what a subscript reads or writes |
| `entries` | the list, and the orders and tables that it takes on when they are needed |
| `structure` | sorting and matching places, which Python does once for each pattern |
| `dense` | the `np.matrix` that some methods give |
"""

from wengert.library.scipy.sparse import construct, csgraph, linalg  # noqa: F401 (they register their functions)
