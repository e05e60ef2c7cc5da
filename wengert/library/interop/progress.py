"""`tqdm`'s progress bars. The real bar is made and moved when the program runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

from wengert.library.registry import implements
from wengert.library.support.host import new_handle, perform
from wengert.library.support.stand_ins import StandIn

_COMMANDS = (
    *("update", "close", "refresh", "reset", "clear"),
    *("set_description", "set_description_str", "set_postfix", "set_postfix_str"),
)


def _open(handle: SimpleNamespace, path: str, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    handle.bar = resolve_name(path)(None, *args, **kwargs)


def _command(handle: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    getattr(getattr(handle, "bar", handle), name)(*args, **kwargs)


class _Bar(StandIn):
    iterable: Any

    def __init__(self, iterable: Iterable[object] | None = None, *args: object, **kwargs: object) -> None:
        if isinstance(iterable, Sized) and len(args) < 2 and kwargs.get("total") is None:
            kwargs["total"] = len(iterable)
        self.iterable, self._handle = iterable, None if kwargs.get("disable") is True else new_handle()
        if self._handle is not None:
            perform(_open, self._handle, self._class_path(), args, kwargs)

    def _class_path(self) -> str:
        raise NotImplementedError

    def _title(self) -> str:
        return "a progress bar"

    def __getattr__(self, name: str) -> object:
        if name not in _COMMANDS:
            return super().__getattr__(name)
        return lambda *args, **kwargs: self._send(name, *args, **kwargs)

    def _send(self, name: str, /, *args: object, **kwargs: object) -> None:
        handle = getattr(self, "_handle", self)  # a bar from outside is its own
        if handle is not None:
            perform(_command, handle, name, args, kwargs)

    def __len__(self) -> int:
        return len(self.iterable)

    def __iter__(self) -> Iterator[object]:
        for item in self.iterable:
            yield item
            self._send("update")
        self._send("close")

    def __enter__(self) -> "_Bar":
        return self

    def __exit__(self, *_: object) -> None:
        self._send("close")


def _register(path: str) -> None:
    class Bar(_Bar):
        def _class_path(self) -> str:
            return path

        @staticmethod
        def write(*args: object, **kwargs: object) -> None:
            perform(_write, path, args, kwargs)

    implements(path)(Bar)


def _write(path: str, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    resolve_name(path).write(*args, **kwargs)


for _name in ("std.tqdm", "asyncio.tqdm_asyncio", "notebook.tqdm_notebook", "auto.tqdm"):
    _register(f"tqdm.{_name}")
