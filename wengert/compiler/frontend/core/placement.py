"""Which device a call runs on: the one that `jit` names, or else the one that its arrays are on."""

from enum import Enum, auto

from wengert.arrays import Mirror, is_on_device
from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.session import session
from wengert.errors import CompileError


class Placement(Enum):
    CPU = auto()
    GPU = auto()
    GPU_WITH_COPIES = auto()
    """It takes and gives NumPy's arrays."""


def request_device(device: str) -> None:
    if session().device not in (None, device):
        raise CompileError("one compiled function cannot run on both the CPU and a GPU", "call its parts from Python")
    session().device = device


def continue_on(placement: Placement) -> None:
    """Run as the function did whose work this one goes on with."""
    if placement is not Placement.CPU:
        request_device("cuda")
        session().gives_device_arrays |= placement is Placement.GPU


def is_for_gpu() -> bool:
    """Whether what has been staged so far says so."""
    return session().device == "cuda" or any(is_on_device(each.original) for each in session().inputs.arrays)


def find_placement() -> Placement:
    """NumPy's arrays among the globals and closure variables of a GPU's function are copied on each call."""
    state = session()
    on_device = [each for each in state.inputs.arrays if is_on_device(each.original)]
    if state.device == "cuda":
        stays = state.gives_device_arrays or any(sig.is_in_argument(each.source) for each in on_device)
        return Placement.GPU if stays else Placement.GPU_WITH_COPIES
    if not on_device:
        return Placement.CPU
    if state.device == "cpu":
        raise ValueError("device='cpu' was given a CuPy array: copy it with `.get()`, or leave `device` out")
    for each in state.inputs.arrays:
        if sig.is_in_argument(each.source) and not (is_on_device(each.original) or isinstance(each.original, Mirror)):
            raise ValueError(
                f"the arrays are on different devices: `{each.first_value.name_hint or 'an argument'}` is NumPy's, and "
                f"`{on_device[0].first_value.name_hint or 'another'}` is CuPy's. Convert it with `cupy.asarray`, or "
                "use `jit(f, device='cuda')` to have it copied on each call"
            )
    return Placement.GPU
