"""Running a routine of Python's that calls the program back, as SciPy's optimisers do. These are all intrinsics."""

from collections.abc import Callable

from wengert.library.support.types import Array, Pytree


def exported(f: Callable[..., Pytree], *examples: Pytree) -> tuple[Callable[..., Pytree], Pytree]:
    """`f` as a function that Python can call on arguments like these, and something with the types of its result.

    The function is only of use as an argument of `call_on_host`. It sees the values that `f` captures as they are now,
    and is compiled when it is first called.
    """
    raise NotImplementedError


def call_on_host(name: str, routine: Callable[..., Pytree], like: Pytree, /, *args: object, **kwargs: object) -> Pytree:
    """`routine(like, *args, **kwargs)`, which gives a pytree with the shapes and dtypes of `like`.

    It is a pure call, as `on_host` makes, whose arguments are any pytrees. Errors refer to it by `name`.
    """
    raise NotImplementedError


def linear_call_on_host(
    name: str, routine: Callable[..., Array], adjoint: Callable[..., Array], /, *args: object
) -> Array:
    """`routine(*args)`, which is linear in its last argument and gives an array like it. The others are constants.

    `adjoint` takes the same arguments, and applies the adjoint map.
    """
    raise NotImplementedError


def shown(describe: Callable[..., str], *args: object) -> str:
    """`describe(*args)` as text with run-time values in it, which Python makes if the program shows it."""
    raise NotImplementedError


def is_caught(error: type[Exception]) -> bool:
    """Whether a `try` around the caller may catch this."""
    raise NotImplementedError


def parameter_names(f: Callable[..., Pytree]) -> tuple[str, ...]:
    """Of those that `f` can be given by position."""
    raise NotImplementedError
