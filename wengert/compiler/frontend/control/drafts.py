"""The first round of staging a loop's body. It finds what the body changes, and its IR is thrown away.

So a loop inside it need not reach its own fixpoint. It is staged once and leaves a stand-in, and the time for a nest
grows with the square of its depth, where it would double with each level.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from wengert.compiler.frontend.core.session import session
from wengert.dialects.builder import Scope, current
from wengert.dialects.effects import pure_host_call
from wengert.dialects.ir import Body, Value, types_of
from wengert.dialects.parameters import Host
from wengert.errors import CompileError

_drafts = WeakKeyDictionary[Scope, "Draft"]()


def _never(*_: object) -> None:
    raise AssertionError("the IR of a draft has been kept")


class Draft:
    has_stand_ins = False
    has_failed = False
    """A refusal may be a stand-in's fault, so it only ends the round."""

    @staticmethod
    def around() -> "Draft | None":
        """A helper that is staged for later calls too is outside every draft, since its region is."""
        return next(filter(None, map(_drafts.get, current().scopes)), None)

    @contextmanager
    def of(self, scope: Scope | None) -> Iterator[None]:
        sites = session().sites
        if scope is not None:
            _drafts[scope] = self
        try:
            yield
        except CompileError:
            if not self.has_stand_ins:
                raise
            self.has_failed = True
            session().move_to(sites)

    def stand_in(self, starts: Sequence[Value], body: Body) -> Sequence[Value]:
        """Unknown values like `starts`, which depend on all that a loop with this body would."""
        self.has_stand_ins = True
        return pure_host_call(Host("stand_in", _never), [*starts, *body.captures()], types_of(starts))
