"""Reads the types of a Python device function from its annotations, in a declaration's words."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

_BUILT_IN = {bool: "bool", int: "int64_t", float: "double", None: "void", type(None): "void"}
_NUMPY = {"bool": "bool", "float32": "float", "float64": "double"}
HOW_TO_ANNOTATE = (
    "annotate it, as in: def decode(round: int, bits: NDArray[np.bool_]) -> np.int32; "
    "or declare it in an input, with IRLINK_DEVICE_DECLARE"
)


def _number(annotation: Any) -> str | None:
    import numpy

    if annotation is None or (isinstance(annotation, type) and annotation in _BUILT_IN):
        return _BUILT_IN[annotation]
    if not (isinstance(annotation, type) and issubclass(annotation, numpy.generic)):
        return None
    name = annotation.__name__.rstrip("_")
    is_integer = name.removeprefix("u") in ("int8", "int16", "int32", "int64")
    return f"{name}_t" if is_integer else _NUMPY.get(name)


def _spelled(annotation: Any) -> str | None:
    qualifier = "const "
    if get_origin(annotation) is Annotated:
        annotation, *remarks = get_args(annotation)
        qualifier = "" if "out" in remarks else qualifier
    if not (arguments := get_args(annotation)):
        return _number(annotation)
    # `NDArray[T]` is either an alias with T itself, or `ndarray[shape, dtype[T]]`.
    element = _number((get_args(arguments[-1]) or arguments)[-1])
    is_array = getattr(get_origin(annotation), "__name__", "") in ("ndarray", "NDArray")
    return f"{qualifier}{element}[]" if element and is_array else None


def annotated_types(function: Callable[..., Any]) -> tuple[str | None, list[str | None]]:
    """Of the result, and of each parameter that has no default. None where nothing is said."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except (ValueError, TypeError, NameError):
        return None, []
    required = (each for each in signature.parameters.values() if each.default is each.empty)
    return _spelled(signature.return_annotation), [_spelled(each.annotation) for each in required]


def annotated_declaration(function: Callable[..., Any]) -> str | None:
    result, parameters = annotated_types(function)
    if result is None or None in parameters:
        return None
    return f"{result}({', '.join(map(str, parameters))})"
