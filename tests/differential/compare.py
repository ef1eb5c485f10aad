"""Compares two results, as `describe` in snippets/_common.py wrote them."""

import math
from typing import Any

# Both sides normally run the same kernels, so these only allow for a different summation order.
_TOLERANCES = {
    "torch.float16": 1e-3,
    "torch.bfloat16": 8e-3,
    "torch.float32": 2e-6,
    "torch.complex64": 2e-6,
}
_DOUBLE_TOLERANCE = 1e-12


def parse(text: str) -> object:
    """Reads a repr of plain data, in which floats may be `nan` or `inf`."""
    return eval(text, {"__builtins__": {}, "nan": math.nan, "inf": math.inf})


def _close(expected: float, actual: float, tolerance: float, scale: float) -> bool:
    if math.isnan(expected):
        return math.isnan(actual)
    return math.isclose(expected, actual, rel_tol=tolerance, abs_tol=tolerance * scale)


def _tensor_difference(expected: dict[str, Any], actual: dict[str, Any], where: str) -> str | None:
    for key in expected:
        if key != "values" and expected[key] != actual.get(key):
            return f"{where}: {key} is {expected[key]} in PyTorch, {actual.get(key)} in torchleak"
    tolerance = _TOLERANCES.get(expected["dtype"], _DOUBLE_TOLERANCE)
    scale = max((abs(value) for value in expected["values"] if math.isfinite(value)), default=0)
    return difference(expected["values"], actual["values"], f"{where}.values", tolerance, scale)


def difference(
    expected: Any,
    actual: Any,
    where: str = "result",
    tolerance: float = _DOUBLE_TOLERANCE,
    scale: float = 0.0,
) -> str | None:
    """The first place at which the results differ, in words, or None if they agree."""
    if type(expected) is type(actual):
        if isinstance(expected, dict):
            return _tensor_difference(expected, actual, where)
        if isinstance(expected, (list, tuple)) and len(expected) == len(actual):
            for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
                if found := difference(want, got, f"{where}[{index}]", tolerance, scale):
                    return found
            return None
        if isinstance(expected, float) and _close(expected, actual, tolerance, scale):
            return None
        if expected == actual:
            return None
    return f"{where}: PyTorch gives {expected!r:.300}, torchleak {actual!r:.300}"
