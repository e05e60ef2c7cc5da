"""Finding a call's code in the disk cache without running the frontend.

A *manifest* holds the signature of a specialisation, and the key of its object code. The guards of a signature decide
alone whether code fits a call, but some of them name objects by identity. So a manifest also has the path to each such
object, and its description. Another process follows the paths, and takes the objects that it finds if they fit the
descriptions. The guards then decide as always.

What cannot be stored in this way gets no manifest, and is found by its IR. The makers of exceptions are never stored:
a call that fails has had no effect yet, and is made again by code that the frontend has found.
"""

import builtins
import io
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import methodcaller
from pkgutil import resolve_name
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from wengert.compiler import disk_cache, interop, pipeline, trees
from wengert.compiler import signature as sig
from wengert.compiler.frontend.core import floating_point
from wengert.compiler.function import Function
from wengert.compiler.identities import Identities, NoDescriptionError, is_literal
from wengert.compiler.transforms import Axes, Transform
from wengert.errors import SingularPointError, is_set
from wengert.library.registry import REGISTRY
from wengert.origins import is_fixed, is_trusted
from wengert.runtime import store
from wengert.runtime.calling import Executable, Program

MOST_MANIFESTS = 8
"""Under one key. The oldest go first."""
_MOST_LEAVES = 64
"""Of a call's arguments, that go into its key."""

_GIVEN = sys.modules, vars(builtins), vars(interop), floating_point.SETTINGS, floating_point.DEFAULT_SETTINGS
_CALLABLES = partial, methodcaller, MethodType, BuiltinFunctionType
_BY_VALUE = *_CALLABLES, range, slice, trees.Node, trees.Tree, Axes, Transform


class Recalled(Executable):
    """Code that has no Python side. Once a call has failed in it, it tells the driver that it takes no calls."""

    def __init__(self, program: Program, transforms: Sequence[Transform]) -> None:
        super().__init__(program, partial(pipeline.next_tier, transforms))
        self.has_failed, self._transforms = False, transforms

    def probe(self, root: object) -> Callable[..., bool]:
        return (lambda *_, **__: False) if self.has_failed else super().probe(root)

    def handler(self, root: Any) -> Callable[[int, int], object]:
        usual, again = super().handler(root), Function(root, *self._transforms)

        def handle(event: int, address: int) -> object:
            if event < 0 or self._program.checks[event - 1].function is SingularPointError:
                return usual(event, address)
            self.has_failed = True
            return again

        return handle


class _Pickler(pickle.Pickler):
    """Takes only what another process can make again with the same meaning."""

    def __init__(self, file: io.BytesIO, identities: Identities) -> None:
        super().__init__(file)
        self._identities = identities

    def persistent_id(self, thing: Any) -> object:
        if (number := self._identities.numbers.get(id(thing))) is not None:
            return number
        if isinstance(thing, np.dtype) and is_literal(thing):  # a copy would not be NumPy's own object
            return thing.char
        if thing is floating_point.SETTINGS.get():
            return "settings"
        return _name_of_namespace(thing) if type(thing) is dict else None

    def reducer_override(self, thing: Any) -> Any:
        """It is not asked of Python's own literals and containers."""
        if isinstance(thing, sig.Object):
            is_allowed = not self._may_change(thing.value)
        elif isinstance(thing, (type, FunctionType, np.ufunc)):  # these go by name
            is_allowed = is_trusted(thing) or (isinstance(thing, type) and is_fixed(thing))
        else:
            is_allowed = isinstance(thing, _BY_VALUE) or type(thing).__module__ == sig.__name__ or is_literal(thing)
        if not is_allowed:
            raise NoDescriptionError
        return NotImplemented

    def _may_change(self, thing: object) -> bool:
        """Whether a copy could come to differ from it."""
        if self.persistent_id(thing) is not None:
            return False
        return any(map(self._may_change, thing)) if type(thing) is tuple else isinstance(thing, (dict, list, set))


def _name_of_namespace(namespace: dict[str, object]) -> str | None:
    """If it is that of a module or a class to which the library may have led, with no guard on the way."""
    name = str(namespace.get("__module__", namespace.get("__name__")))
    if (module := sys.modules.get(name)) is None or not (is_trusted(module) or name in sys.stdlib_module_names):
        return None
    owners = {"": module} | {key: each for key, each in vars(module).items() if isinstance(each, type)}
    return next((f"{name}:{key}" for key, owner in owners.items() if _namespace_of(owner) is namespace), None)


def _namespace_of(owner: object) -> dict[str, object]:
    return trees.namespace_of(owner) if isinstance(owner, type) else vars(owner)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, identities: Identities) -> None:
        super().__init__(file)
        self._identities = identities

    def persistent_load(self, name: int | str) -> object:
        if isinstance(name, int):
            return self._identities.objects[name]
        if name == "settings":
            return floating_point.SETTINGS.get()
        return _namespace_of(resolve_name(name)) if ":" in name else np.dtype(name)


def _key(function: Function, args: Sequence[object], kwargs: Mapping[str, object]) -> str | None:
    """It only narrows the search. With `None`, what the frontend would make depends on more than its guards."""
    setting = pipeline.cache_setting()
    if setting is None or interop.OVERLOADS or REGISTRY.is_extended or is_set("WENGERT_DUMP"):
        return None
    leaves = list(islice(_leaves((tuple(args), dict(kwargs))), _MOST_LEAVES))
    code = getattr(sig.innermost(function.target), "__code__", None)
    place = code and (code.co_filename, code.co_qualname, code.co_firstlineno)
    try:
        _Pickler(transforms := io.BytesIO(), Identities()).dump(function.transforms)
    except (NoDescriptionError, pickle.PicklingError, AttributeError):
        return None
    return repr(("manifests", setting, is_set("WENGERT_DEBUG_NANS"), place, transforms.getvalue(), leaves))


def _leaves(thing: Any) -> Iterator[object]:
    if type(thing) in (tuple, list, dict):
        yield len(thing)
        for item in thing.values() if type(thing) is dict else thing:
            yield from _leaves(item)
    elif type(thing) is np.ndarray:
        yield thing.dtype.char, thing.shape
    else:
        yield thing if type(thing) in (str, bool) else type(thing).__name__


def _by_identity(signature: sig.Signature) -> Iterator[tuple[sig.Source, bool, object]]:
    """A path, whether it is the class of what that leads to that counts, and the object that the guard wants."""
    for guard in signature.guards:
        match guard:
            case sig.HasType(source, cls):
                yield source, True, cls
            case sig.Same(source, sig.Object() as other) if not isinstance(source, sig.Build):
                yield source, False, other.value


def record(
    function: Function,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    signature: sig.Signature,
    program: Program,
) -> None:
    is_portable = program.key and not (program.callbacks or signature.has_guesses or signature.has_sets)
    if not is_portable or (key := _key(function, args, kwargs)) is None:
        return
    pickler = _Pickler(file := io.BytesIO(), identities := Identities(_GIVEN))
    with suppress(Exception):  # an object of any kind may refuse, in any way, to be described or pickled
        for source, is_class, thing in _by_identity(signature):
            pickler.dump((source, is_class))
            pickler.dump(identities.digest(thing))
        pickler.dump(None)
        # The next tier keeps no writes if it raises, so that is left to the code that the frontend finds.
        watches = [hook.function is SingularPointError and not signature.needs_replay for hook in program.checks]
        pickler.dump((signature, tuple(program.objects), program.key, watches))
        others = [each for each in _manifests(key) if each != file.getvalue()]
        store.save(key, pickle.dumps([file.getvalue(), *others][:MOST_MANIFESTS]))


def _manifests(key: str) -> list[bytes]:
    return [] if (found := store.load(key)) is None else pickle.loads(found)


def recall(
    function: Function, args: Sequence[object], kwargs: Mapping[str, object]
) -> Iterator[tuple[Recalled, sig.Signature]]:
    """The stored specialisations whose objects this call has. Their guards have yet to be asked."""
    for manifest in _manifests(key) if (key := _key(function, args, kwargs)) else ():
        unpickler = _Unpickler(io.BytesIO(manifest), identities := Identities(_GIVEN))
        try:
            while (step := unpickler.load()) is not None:
                found = sig.resolve(step[0], function.target, (*args, *kwargs.values()))
                if identities.digest(type(found) if step[1] else found) != unpickler.load():
                    raise NoDescriptionError
            signature, objects, code_key, watches = unpickler.load()
        except Exception:  # a path may lead nowhere, in any way
            continue
        if _shortcuts_hold(signature) and (program := disk_cache.without_hooks(code_key, objects, watches)):
            yield Recalled(program, function.transforms), signature


def _shortcuts_hold(signature: sig.Signature) -> bool:
    """A shortcut stands for a state of the process in which its predicate held. That must be so in this one too."""
    guards = (guard for guard in signature.guards if isinstance(guard, sig.Holds) and guard.shortcuts)
    return all(guard.predicate(*(sig.resolve(source, None, ()) for source in guard.sources)) for guard in guards)
