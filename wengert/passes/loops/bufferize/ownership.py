"""Which buffers a region owns, and until when it needs them."""

from collections.abc import Iterable, Sequence

from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.loop import free
from wengert.dialects.types import DType
from wengert.passes.loops.bufferize.views import Storage, View, copy


class Ownership:
    """The state of one region while it is lowered. Times are positions of its ops; the yield comes last."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.now = -1
        self.ops = [*body, body.terminator]
        self.times: dict[Op, int] = {op: time for time, op in enumerate(self.ops)}
        self._last_use = {value: time for op, time in self.times.items() for value in op.needs() if value.shape}
        self._needed_until: dict[Storage, int] = {}
        self.owned: dict[Storage, None] = {}
        self.destinations: dict[Value, View] = {}
        """Where values should be built, because that is where they are going."""

    def note(self, value: Value, view: View) -> None:
        """`value` lives in `view`, which is therefore needed for as long as it is."""
        until = self._last_use.get(value, self.now)
        self._needed_until[view.storage] = max(self._needed_until.get(view.storage, -1), until)

    def own(self, storage: Storage) -> None:
        self.owned[storage] = None

    def allocate(self, lengths: Sequence[Size], dtype: DType) -> View:
        view = View.allocated(lengths, dtype)
        self.own(view.storage)
        return view

    def is_spare(self, storage: Storage, at: int | None = None) -> bool:
        """Whether the region owns `storage`, and no later op needs it."""
        return storage in self.owned and self._needed_until.get(storage, -1) <= (self.now if at is None else at)

    def disown(self, storage: Storage) -> None:
        del self.owned[storage]

    def writable(self, view: View, busy: Iterable[Storage] = ()) -> View:
        """`view` in a whole buffer that may be overwritten: its own if that is spare and not `busy`, or a copy."""
        if view.is_whole and self.is_spare(view.storage) and view.storage not in busy:
            return view
        fresh = self.allocate(view.lengths, view.storage.pointer.dtype)
        copy(view, fresh)
        return fresh

    def give(self, view: View, busy: Iterable[Storage] = ()) -> Value:
        """A buffer with the contents of `view`, which the receiver will own."""
        storage = self.writable(view, busy).storage
        self.disown(storage)
        return storage.pointer

    def release(self) -> None:
        """Free what is no longer needed."""
        for storage in [storage for storage in self.owned if self.is_spare(storage)]:
            free(storage.pointer)
            self.disown(storage)
