"""`warnings`. A warning is issued when the program runs, under the filters that the program has added by then."""

import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from wengert.compiler.frontend.core.deferred import Deferred, perform
from wengert.compiler.frontend.core.exceptions import Thrown
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.journal import Variable
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import Settings, session
from wengert.errors import CompileError, Site

Filter = functools.partial[None]
_RAISES = (
    "compiled code has none of NumPy's warnings, so it cannot record warnings or make errors of them",
    "use np.errstate with the mode 'raise', or test the values",
)


def _filters() -> tuple[Filter, ...]:
    variable = session().warning_filters
    filters = () if variable is None else variable.value
    if not (isinstance(filters, tuple) and all(isinstance(each, functools.partial) for each in filters)):
        raise CompileError("the filters of warnings depend on a run-time branch or loop", "add them on every path")
    return filters


@intrinsic(warnings.catch_warnings)
def _catch_warnings(*, record: object = False, action: object = None, **options: object) -> Settings:
    if record:
        raise CompileError(*_RAISES)
    added = () if action is None else (_filter(warnings.simplefilter, action, **options),)
    return Settings(lambda: {"warning_filters": Variable(session().journal.now, (*_filters(), *added))})


def _filter(add: Callable[..., None], action: object, /, *args: object, **kwargs: object) -> Filter:
    if (given := known_value(((action, *args), kwargs), pins="biu")) is UNKNOWN:
        raise CompileError("a filter of warnings must be known at compile time", "use literals")
    if action == "error":
        raise CompileError(*_RAISES)
    with warnings.catch_warnings():
        add(*given[0], **given[1])  # for its errors
    return functools.partial(add, *given[0], **given[1])


def _add_filter(add: Callable[..., None], /, action: object, *args: object, **kwargs: object) -> None:
    added = _filter(add, action, *args, **kwargs)
    if (variable := session().warning_filters) is None:
        perform(Deferred(added, ()))
    else:
        session().journal.assign(variable, (*_filters(), added))


for _add in (warnings.simplefilter, warnings.filterwarnings):
    intrinsic(_add)(functools.partial(_add_filter, _add))


@intrinsic(warnings.warn)
def _warn(message: object, category: object = None, stacklevel: Any = 1, **_: object) -> None:
    """Python cannot see the compiled frames, so it is told the line."""
    sites = session().sites
    site = sites[-min(max(operator.index(stacklevel), 1), len(sites))]
    if isinstance(message, Thrown):
        category, message = message.cls, Deferred(message.cls, message.args)
    warn = functools.partial(_issue, site, _filters(), {})
    perform(
        Deferred(functools.update_wrapper(warn, warnings.warn), (message, category or UserWarning)), may_repeat=True
    )


def _issue(
    site: Site, filters: Sequence[Filter], registry: dict[Any, Any], message: str, category: type[Warning]
) -> None:
    issue = functools.partial(warnings.warn_explicit, message, category, site.file, site.line, registry=registry)
    if not filters:  # entering `catch_warnings` makes Python forget which warnings it has shown
        return issue()
    with warnings.catch_warnings():
        for add in filters:
            add()
        return issue()
