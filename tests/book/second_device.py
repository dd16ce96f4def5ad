"""A torch mode that pretends to have an Apple GPU. Its tensors stay in the CPU's memory.

It refuses what a real device does: mixing devices, reading one with NumPy, and float64. It also
refuses to factorise a matrix, which on Apple's GPU may warn or crash (pytorch/pytorch#195937).
"""

import re

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("mps")
_MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "__set__"}
_MAY_MIX |= {"_has_compatible_shallow_copy_type"}
_FACTORISES = re.compile(r"(linalg_)?(svd|eig|p?inv|s?logdet|det$|qr|cholesky|lu|solve|lstsq)")


def _storage(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def is_away(tensor):
    return not tensor.is_mkldnn and getattr(_storage(tensor), "is_away", False)


def _tensors(values):
    if isinstance(values, (tuple, list)):
        return [tensor for value in values for tensor in _tensors(value)]
    return [values] if isinstance(values, Tensor) else []


def _marked(result):
    for tensor in _tensors(result):
        if tensor.dtype == torch.float64:
            raise TypeError("The device has no float64.")
        _storage(tensor).is_away = True  # On the storage, which views and `.data` share.
    return result


def _moved(tensor, away, dtype=None):
    moved = tensor.to(dtype or tensor.dtype, copy=away != is_away(tensor))
    return _marked(moved) if away else moved


def on_the_cpu(fit):
    """A solver makes millions of small calls. Once its problem is on the CPU they go unwatched."""

    def checked(problem, *arguments):
        if any(map(is_away, _tensors([*vars(problem).values(), *vars(problem.readout).values()]))):
            return fit(problem, *arguments)
        with torch._C.DisableTorchFunction():
            return fit(problem, *arguments)

    return checked


class SecondDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__" and function.__self__ is Tensor.device and is_away(args[0]):
            return DEVICE
        if name in ("_parse_to", "device", "__repr__", "__format__"):
            return function(*args, **kwargs)
        if name == "cpu":
            return _moved(args[0], False)
        if name in ("to", "type_as"):
            if like := _tensors(args[1:]):
                return _moved(args[0], is_away(like[0]), like[0].dtype)
            kwargs.pop("copy", None)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            away = is_away(args[0]) if device is None else device.type == DEVICE.type
            return _moved(args[0].clone() if device is None else args[0], away, dtype)
        given = _tensors([*args, *kwargs.values()])
        if name == "tensor" and not isinstance(args[0], Tensor):  # It reads a list's numbers.
            given = []
        away = any(map(is_away, given))
        if (device := kwargs.pop("device", None)) is not None:
            result = function(*args, **kwargs)
            wanted = torch.device(device).type == DEVICE.type
            if any(result is tensor for tensor in given):
                return _moved(result, wanted)
            return _marked(result) if wanted else result
        if away:
            if _FACTORISES.match(name):
                raise RuntimeError(f"{name} is not safe on the device.")
            if name in ("numpy", "__array__") and not kwargs.get("force"):
                raise TypeError("NumPy cannot read a tensor on the device.")
            if name in ("__getitem__", "__setitem__"):  # An index may come from the CPU.
                is_mixed = not is_away(args[0]) and any(map(is_away, _tensors(args[1])))
            else:
                is_mixed = name not in _MAY_MIX and any(t.ndim and not is_away(t) for t in given)
            if is_mixed:
                raise RuntimeError(f"{name} got tensors on two devices.")
            away = is_away(given[0]) if name in _MAY_MIX else away
        result = function(*args, **kwargs)
        return _marked(result) if away else result
