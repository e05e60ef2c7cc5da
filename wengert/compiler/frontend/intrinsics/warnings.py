"""`warnings`. A warning is issued when the program runs, under the filters that the program has added by then."""

import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from wengert.compiler.frontend.core.deferred import Deferred, perform
from wengert.compiler.frontend.core.exceptions import RaisedError, Thrown
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.journal import Unusable, Variable
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import Settings, call, session
from wengert.compiler.frontend.core.warning_filters import Filter, filters, is_error
from wengert.errors import CompileError, Site

_RECORD = Unusable(
    "the list of `catch_warnings(record=True)` is not supported, since compiled code has none of NumPy's warnings",
    "test the values themselves",
)


@intrinsic(warnings.catch_warnings)
def _catch_warnings(*, record: object = False, action: object = None, **options: object) -> Settings:
    """What would be recorded is not shown."""
    added = [functools.partial(warnings.simplefilter, "ignore")] if record else []
    added += [] if action is None else [_filter(warnings.simplefilter, action, **options)]
    return Settings(
        lambda: {"warning_filters": Variable(session().journal.now, (*filters(), *added))}, _RECORD if record else None
    )


def _filter(add: Callable[..., None], action: object, /, *args: object, **kwargs: object) -> Filter:
    if (given := known_value(((action, *args), kwargs), pins="biu")) is UNKNOWN:
        raise CompileError("a filter of warnings must be known at compile time", "use literals")
    with warnings.catch_warnings():
        add(*given[0], **given[1])
        _, message, _, module, line = warnings.filters[0]
    if action == "error" and (message or module or line or session().warning_filters is None):
        raise CompileError(
            "warnings can be made errors only by their category, and inside `catch_warnings`", "set the filter outside"
        )
    return functools.partial(add, *given[0], **given[1])


def _add_filter(add: Callable[..., None], /, action: object, *args: object, **kwargs: object) -> None:
    added = _filter(add, action, *args, **kwargs)
    if (variable := session().warning_filters) is None:
        perform(Deferred(added, ()))
    else:
        session().journal.assign(variable, (*filters(), added))


for _add in (warnings.simplefilter, warnings.filterwarnings):
    intrinsic(_add)(functools.partial(_add_filter, _add))


@intrinsic(warnings.warn)
def _warn(message: object, category: Any = None, stacklevel: Any = 1, **_: object) -> None:
    """Python cannot see the compiled frames, so it is told the line."""
    sites = session().sites
    site = sites[-min(max(operator.index(stacklevel), 1), len(sites))]
    if isinstance(message, Thrown):
        category, message = message.cls, Deferred(message.cls, message.args)
    if is_error(cls := category or UserWarning):
        raise RaisedError(call(cls, message))
    warn = functools.partial(_issue, site, filters(), {})
    perform(
        Deferred(functools.update_wrapper(warn, warnings.warn), (message, category or UserWarning)), may_repeat=True
    )


def _issue(
    site: Site, added: Sequence[Filter], registry: dict[Any, Any], message: str, category: type[Warning]
) -> None:
    issue = functools.partial(warnings.warn_explicit, message, category, site.file, site.line, registry=registry)
    if not added:  # entering `catch_warnings` makes Python forget which warnings it has shown
        return issue()
    with warnings.catch_warnings():
        for add in added:
            add()
        return issue()
