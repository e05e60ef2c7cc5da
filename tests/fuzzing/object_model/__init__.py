"""Generated modules that use Python's object model, changed between the calls of one compiled function.

`grammar` has the constructs, `modules` composes them, `oracle` holds compiled code against Python, and `shrinking`
makes a failure small. In `tests`, `python -m fuzzing.object_model` runs a long search.
"""
