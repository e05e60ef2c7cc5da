"""Functions whose derivative the user supplies, or wants recomputed. Outside compiled code they simply run."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from wengert.compiler.function import staged_call
from wengert.compiler.pickling import Wrapper

Rule = Callable[..., Any]


class Annotated(Wrapper):
    """A function, with instructions for differentiating it."""

    def __init__(
        self, function: Rule, nondiff_argnums: Sequence[int] = (), rules: tuple[Rule | None, ...] = ()
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, got {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.nondiff_argnums = tuple(nondiff_argnums)
        self.rules = rules

    def _parts(self) -> tuple[Any, ...]:
        return self.function, self.nondiff_argnums, self.rules

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = staged_call.get()
        return self.function(*args, **kwargs) if call is None else call(self, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class CustomJvp(Annotated):
    def defjvp(self, rule: Rule) -> Rule:
        """Set the rule of a `custom_jvp` function. It works as a decorator.

        Args:
            rule: `rule(*nondiff, primals, tangents)`, which returns `(y, dy)`: the function's value, and its derivative
                along `tangents`. `nondiff` are the arguments at `nondiff_argnums`, `primals` is a tuple of the others,
                and `tangents` has a tangent for each of those. Reverse mode needs `dy` to be linear in `tangents`.

        Returns:
            `rule` itself.

        Example:
            power = wg.custom_jvp(lambda n, x: x**n, nondiff_argnums=(0,))

            @power.defjvp
            def power_jvp(n, primals, tangents):
                (x,), (dx,) = primals, tangents
                return power(n, x), n * x ** (n - 1) * dx

            assert wg.grad(lambda x: power(3, x))(2.0) == 12
        """
        self.rules = (rule,)
        return rule


class CustomVjp(Annotated):
    def defvjp(self, forward: Rule, backward: Rule) -> None:
        """Set the two halves of the rule of a `custom_vjp` function.

        Args:
            forward: `forward(*args)`, which takes the function's arguments and returns `(y, residuals)`: its value, and
                whatever `backward` will need.
            backward: `backward(*nondiff, residuals, dy)`, where `nondiff` are the arguments at `nondiff_argnums` and
                `dy` is the cotangent of `y`. It returns a tuple with a cotangent for each other argument, or `None` for
                zero. Forward mode needs them to be linear in `dy`.

        Example:
            product = wg.custom_vjp(lambda a, b: a * b)
            product.defvjp(lambda a, b: (a * b, (a, b)), lambda saved, dy: (dy * saved[1], dy * saved[0]))
            assert wg.grad(product, argnums=(0, 1))(2.0, 3.0) == (3, 2)
        """
        self.rules = (forward, backward)


class Checkpointed(Annotated):
    pass


def custom_jvp(f: Rule | None = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Give a function a forward-mode rule of your own. Reverse mode is derived from the same rule.

    Args:
        f: The function. Neither it nor its rule may write to an argument, or capture a value that is being
            differentiated.
        nondiff_argnums: The positions of arguments that have no derivative. The rule gets them first.

    Returns:
        A function that computes `f`, and has the method `defjvp` to set its rule.

    Example:
        @wg.custom_jvp
        def rounded(x):
            return np.round(x)

        @rounded.defjvp
        def straight_through(primals, tangents):
            return rounded(*primals), tangents[0]

        assert wg.value_and_grad(rounded)(2.3) == (2, 1)
    """
    return functools.partial(CustomJvp, nondiff_argnums=nondiff_argnums) if f is None else CustomJvp(f, nondiff_argnums)


def custom_vjp(f: Rule | None = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Give a function a reverse-mode rule of your own. If the rule is linear, it serves forward mode too.

    Args:
        f: The function. Neither it nor its rule may write to an argument, or capture a value that is being
            differentiated.
        nondiff_argnums: The positions of arguments that have no derivative. The backward rule gets them first.

    Returns:
        A function that computes `f`, and has the method `defvjp` to set its rule.

    Example:
        @wg.custom_vjp
        def clip_gradient(x):
            return x

        clip_gradient.defvjp(lambda x: (x, None), lambda _, dy: (np.clip(dy, -1, 1),))
        assert wg.grad(lambda x: 100 * clip_gradient(x))(2.0) == 1
    """
    return functools.partial(CustomVjp, nondiff_argnums=nondiff_argnums) if f is None else CustomVjp(f, nondiff_argnums)


def checkpoint(f: Rule | None = None) -> Any:
    """Save memory in reverse mode, at the cost of running `f` twice.

    Reverse mode keeps only the inputs of each call, and recomputes the intermediate values when it needs them.

    Args:
        f: The function whose intermediate values are not to be kept.

    Returns:
        A function with the same values and derivatives as `f`.

    Example:
        @wg.checkpoint
        def hundred_steps(x):
            for _ in range(100):
                x = np.sin(x)
            return x

        assert wg.grad(lambda x: hundred_steps(hundred_steps(x)))(0.0) == 1
    """
    return Checkpointed if f is None else Checkpointed(f)
