"""Generated programs, compiled under random nestings of transforms and held against NumPy.

`grammar` and `programs` make a function, `nestings` the transforms around it, and `cases` its arguments. `reference`
says what it should give, and `checks` judges. In `tests`, `python -m fuzzing` runs a long search.
"""
