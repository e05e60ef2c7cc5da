"""What an object itself holds, whatever its class would make of the names. The frontend stages each of these."""

from wengert.library.support.types import Array


def own_names(instance: object) -> list[str]:
    return list(vars(instance))


def own_attribute(instance: object, name: str, default: object) -> object:
    return vars(instance).get(name, default)


def store_own(instance: object, name: str, value: object) -> None:
    vars(instance)[name] = value


def delete_own(instance: object, name: str) -> None:
    del vars(instance)[name]


def may_share(array: Array, other: Array) -> Array:
    """`array`, which the original may keep in the memory of `other`. After a write to one, the other is refused."""
    return array
