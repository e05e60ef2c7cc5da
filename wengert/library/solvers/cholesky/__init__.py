"""A supernodal Cholesky factorisation of `J'J`, for a sparse `J`.

Python analyses a pattern once, and compiled code does the arithmetic. Both matrices are kept as *panels*: dense blocks,
stored a column at a time, each with an ascending list of the unknowns that its rows stand for. A panel of `J'` holds
residuals that have one pattern, and a panel of the factor holds neighbouring columns that have one, or nearly.
So one operation both forms `J'J` and eliminates: it adds to a panel, or takes from it, another times its own transpose.

    ordering    which unknowns are eliminated together, and in what order
    layout      the panels, and which of them each is updated from
    numeric     the factorisation and the solves
"""
