"""The filters that the program has added inside `warnings.catch_warnings`, each as the call that adds it."""

import warnings
from functools import partial

from wengert.compiler.frontend.core.session import session
from wengert.errors import CompileError

Filter = partial[None]


def filters() -> tuple[Filter, ...]:
    variable = session().warning_filters
    found = () if variable is None else variable.value
    if not (isinstance(found, tuple) and all(isinstance(each, partial) for each in found)):
        raise CompileError("the filters of warnings depend on a run-time branch or loop", "add them on every path")
    return found


def is_error(category: type[Warning]) -> bool:
    """Whether they make an exception of a warning of this category."""
    if not any("error" in each.args[:1] for each in filters()):
        return False
    with warnings.catch_warnings():
        warnings.resetwarnings()
        for add in filters():
            add()
        deciding = [entry for entry in warnings.filters if issubclass(category, entry[2])]
    if deciding and (deciding[0][1] or deciding[0][3] or deciding[0][4]):
        raise CompileError("whether this warning is an error depends on its text or place", "filter by category alone")
    return bool(deciding) and deciding[0][0] == "error"
