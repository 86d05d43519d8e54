"""A function of a loaded program, as a Python callable."""

from __future__ import annotations

import ctypes
import inspect
import struct
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from irlink import ir
from irlink.ir.data_layout import X86_64, DataLayout, Path
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.types import PRIMITIVES, FunctionType, Integer, Named, Pointer, Type
from irlink.jit.calling import buffer_types, pointers, signatures
from irlink.jit.calling.forks import delaying_forks
from irlink.jit.calling.memrefs import descriptors
from irlink.jit.calling.read_only import WatchedBytes
from irlink.jit.calling.thunks import BadArgument, CallFrame, members, pack_number
from irlink.jit.calling.usage import Usage, body_of, usage_of
from irlink.jit.loader.lookup import definition, function_header
from irlink.jit.loader.runtime import pending, raise_pending
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.bodies import Bodies
from irlink.support.demangle import demangle, describe
from irlink.support.diagnostics import Error, Note, error

if TYPE_CHECKING:
    from .calling.memrefs.calls import MemrefCalls
    from .program import Loaded
    from .specialization.assumptions import Assumptions

_MOST_KNOWN_ARRAYS = 64
_C_INTERFACE = "_mlir_ciface_"


def layout_of(unit: InputModule) -> DataLayout:
    """The host's layout. The module is indexed only if a named type is met."""
    return DataLayout(X86_64, lambda t: unit.module.resolve(t) if isinstance(t, Named) else t)


def _variadic_type(value: Any) -> Type:
    if isinstance(value, float) or type(value).__name__.startswith("float"):
        return PRIMITIVES["double"]
    is_integer = hasattr(value, "__index__") and not hasattr(value, "__len__")
    return Integer(64) if is_integer else Pointer()


def _is_plain_array(value: Any) -> bool:
    return (
        hasattr(value, "__array_interface__")
        and hasattr(value, "__len__")
        and not value.dtype.names
    )


class _Held(NamedTuple):
    """The buffers of one argument, for the time of a call."""

    views: list[memoryview]  # a buffer can't be resized while it has a view
    watched: list[WatchedBytes]


class Function:
    """Takes Python numbers, arrays and callbacks, as the types in the IR ask. The GIL is released
    during a call. The code stays loaded while this is referenced, unless its program is closed."""

    _trusts_addresses = True

    def __init__(self, loaded: Loaded, name: str, address: int | None = None) -> None:
        """`address` is that of other code with the same signature, to be called instead."""
        self.name = self.__name__ = self.__qualname__ = name
        self._loaded = loaded
        self._winner = definition(loaded.resolved, name)
        self._header = function_header(loaded.resolved, name)
        self._layout = layout_of(self._winner.unit)
        self._signature = CallFrame(self._header, self._layout)
        self._address = address or loaded.address(name)
        self._thunk = self._signature.thunk(self._address, loaded.use_cache)
        types = self._signature.parameters
        self._pointers = [i for i, each in enumerate(types) if isinstance(each, Pointer)]
        self._pack = self._signature.quick_packer()
        self._pack_numbers = self._pack if not self._pointers else None
        self._known_arrays: set[tuple[object, ...]] = set()
        self._usages: dict[tuple[int, Path], Usage] = {}
        self._accepted: set[tuple[object, ...]] = set()
        self._promises: dict[int, tuple[int, int]] = {}
        self._specializations: dict[object, Specialized] = {}
        self._memrefs: MemrefCalls | None = None
        self._takes_memrefs = any(
            descriptors.highest_rank(types, i) is not None for i in self._pointers
        )
        self._gives_memrefs = descriptors.has_ranked_memref(self._signature.result)
        self._wrapped = self._behind_c_interface()
        self.__doc__ = f"The native function {describe(name)}, from {self._winner.unit.name}."

    def _behind_c_interface(self) -> Function | None:
        """MLIR's wrapper only unpacks descriptors, so arrays go straight to what it wraps."""
        name = self.name.removeprefix(_C_INTERFACE)
        is_wrapper = name != self.name and name in self._loaded.open_image().addresses
        return Function(self._loaded, name) if is_wrapper else None

    def __repr__(self) -> str:
        return f"<irlink.jit.Function {demangle(self.name) or self.name!r}: {self._spelled()}>"

    def _spelled(self) -> str:
        signature = self.__signature__
        parameters = ", ".join(map(signatures.spelled, signature.parameters.values()))
        return f"{signature.return_annotation} ({parameters})"

    @property
    def __signature__(self) -> inspect.Signature:
        """For `inspect.signature` and `help`. An annotation is a type of the IR."""
        if self._wrapped:
            return self._wrapped.__signature__
        function = self._body()[1] if self._takes_memrefs else None
        ranks = descriptors.stated_ranks(function, self._signature.parameters) if function else {}
        return signatures.of(self._header, self._signature, ranks)

    def _body(self) -> tuple[Bodies, ir.Function | None]:
        resolution = self._loaded.resolved.link.resolution
        return (bodies := Bodies(resolution)), body_of(bodies, resolution, self.name)

    @property
    def address(self) -> int:
        """Where the code is. A call that does not come through this object has no guard."""
        self._loaded.open_image()
        return self._address

    def __call__(self, *arguments: Any) -> Any:
        loaded = self._loaded
        # While this is held, closing the program can't unmap the code under the call.
        image = loaded.image or loaded.open_image()
        if loaded.prints and sys.stdout:
            sys.stdout.flush()
        try:
            frame = self._pack_numbers(*arguments) if self._pack_numbers else None
        except (struct.error, TypeError, OverflowError):
            frame = None
        result = self._call_with_arrays(arguments) if frame is None else self._thunk(frame)
        if pending:
            raise_pending(image.handle)
        return result

    def specialize(
        self, constants: Mapping[int, Any] | None = None, noalias: Sequence[int] = ()
    ) -> Function:
        """A function with the same signature, compiled for these arguments and for this CPU."""
        from .specialization.assumptions import Assumptions

        self._loaded.open_image()
        if self._header.variadic:
            message = f"{describe(self.name)} is variadic, so it can't be specialised"
            raise Error(error(message, self._winner.location))
        constants = {} if constants is None else constants
        earlier = self._assumed if isinstance(self, Specialized) else None
        assumed = Assumptions(self.name, self._signature.parameters, constants, noalias, earlier)
        if assumed.identity not in self._specializations:
            self._specializations[assumed.identity] = Specialized(self._loaded, self.name, assumed)
        return self._specializations[assumed.identity]

    def _refusal(self, message: str) -> BadArgument:
        note = Note(f"its type is '{self._signature}'", self._winner.location)
        return BadArgument(error(message, None, note))

    def _check_pointers(self, arguments: tuple[Any, ...]) -> bool:
        """For a subclass that assumes more. True if any arrays at these addresses would pass."""
        return True

    def _call_with_arrays(self, arguments: tuple[Any, ...]) -> Any:
        if self._wrapped and self._is_for_wrapped(arguments):
            return self._wrapped(*arguments)
        if self._takes_memrefs:
            is_short = len(arguments) < len(self._header.parameters)
        else:
            is_short = self._gives_memrefs
        return self._call_with_memrefs(arguments) if is_short else self._call_in_full(arguments)

    def _is_for_wrapped(self, arguments: tuple[Any, ...]) -> bool:
        """Otherwise they are descriptors that the caller has made, after one for the result."""
        assert self._wrapped
        if self._wrapped._gives_memrefs and len(arguments) == len(self._header.parameters) - 1:
            return True
        return self._wrapped._takes_memrefs and any(map(_is_plain_array, arguments))

    def _call_with_memrefs(self, arguments: tuple[Any, ...]) -> Any:
        if self._memrefs is None:
            with delaying_forks():
                from .calling.memrefs.calls import MemrefCalls

                bodies, function = self._body()
                if function:
                    self._memrefs = MemrefCalls(bodies, function, self._signature)
        if self._memrefs is None or (plan := self._memrefs.plan_for(arguments)) is None:
            return self._call_in_full(arguments)
        return self._memrefs.call(plan, arguments, self._call_expanded, self._trusts_addresses)

    def _call_expanded(self, arguments: tuple[Any, ...], memrefs: int) -> Any:
        """It raises by itself, so that no array is made of what a failed call left."""
        image, is_checked = self._loaded.open_image(), 2 * memrefs == len(self._pointers)
        try:
            frame = self._pack(*arguments) if self._pack and is_checked else None
        except (struct.error, TypeError, OverflowError):
            frame = None
        result = self._thunk(frame) if frame else self._convert_and_call(arguments, None)
        if pending:
            raise_pending(image.handle)
        return result

    def _call_in_full(self, arguments: tuple[Any, ...]) -> Any:
        """Checks cost more than a small kernel, so they are not repeated for the same arrays."""
        values, views, key = list(arguments), [], list[object]()
        try:
            for index in self._pointers:
                views.append(view := memoryview(array := values[index]))
                values[index] = ctypes.addressof(pointers.NO_BYTES.from_buffer(view))
                # `len` turns away a ctypes pointer, which is a buffer that holds an address.
                key += (values[index], len(array), view.nbytes, view.format)
            frame = self._pack(*values) if self._pack else None
        except (struct.error, TypeError, ValueError, IndexError, OverflowError):
            frame = None
        if frame and tuple(key) in self._known_arrays:
            return self._thunk(frame)
        return self._convert_and_call(arguments, tuple(key) if frame else None)

    def _convert_and_call(self, arguments: tuple[Any, ...], key: tuple[object, ...] | None) -> Any:
        """`key` is what to know these arrays by, once they have passed."""
        signature, thunk, wanted = self._signature, self._thunk, len(self._header.parameters)
        if len(arguments) > wanted and self._header.variadic:
            extra = tuple(map(_variadic_type, arguments[wanted:]))
            signature = CallFrame(self._header, self._layout, extra)
            thunk = signature.thunk(self._address, self._loaded.use_cache)
        elif len(arguments) != wanted:
            takes = f"{'at least ' * self._header.variadic}{wanted} argument{'s' * (wanted != 1)}"
            if (arrays := len(self.__signature__.parameters)) < wanted and not self._wrapped:
                takes = f"{arrays} with an array for each memref, or {takes}"
            raise self._refusal(f"{describe(self.name)} takes {takes}, not {len(arguments)}")
        held, slots = [_Held([], []) for _ in arguments], []
        for index, (type_, value) in enumerate(zip(signature.parameters, arguments, strict=True)):
            parameter = index if index < wanted else None
            try:
                slots.append(self._packed(type_, value, parameter, held[index]))
            except BadArgument as fault:
                which = f"argument {index + 1} of {describe(self.name)}"
                raise self._refusal(f"{which} {fault.diagnostics[0].message}") from None
        if self._check_pointers(arguments) and key is not None:
            if len(self._known_arrays) >= _MOST_KNOWN_ARRAYS:
                self._known_arrays.clear()
            self._known_arrays.add(key)
        try:
            if not signature.result_bytes:
                return thunk(b"".join(slots))
            result = ctypes.create_string_buffer(signature.result_bytes)
            thunk(b"".join([*slots, ctypes.addressof(result).to_bytes(8, "little")]))
            return signature.unpack_result(result.raw)
        finally:
            self._undo_writes(held)

    def _undo_writes(self, held: list[_Held]) -> None:
        """The refusal is left pending, behind a trap or an exception that the call has left."""
        for index, buffers in enumerate(held):
            for watched in buffers.watched:
                if watched.restore():
                    which = f"argument {index + 1} of {describe(self.name)}"
                    message = f"{which} is read-only, but the call wrote to it; that is undone"
                    pending.setdefault(threading.get_ident(), self._refusal(message))

    def _packed(
        self, type_: Type, value: Any, index: int | None, held: _Held, path: Path = ()
    ) -> bytes:
        """`index` is that of the parameter, unless it is variadic, and `path` the place in it."""
        if isinstance(type_, Pointer):
            return self._address_of(value, index, path, held).to_bytes(8, "little")
        if (parts := members(type_)) is None:
            return pack_number(type_, value)
        is_sequence = hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0
        if not is_sequence or len(value) != len(parts):
            raise BadArgument(f"must be a sequence of {len(parts)} values, for '{type_}'")
        return b"".join(
            self._packed(part, member, index, held, (*path, position))
            for position, (part, member) in enumerate(zip(parts, value, strict=True))
        )

    def _usage(self, index: int, path: Path = ()) -> Usage:
        if (index, path) not in self._usages:
            with delaying_forks():
                resolution = self._loaded.resolved.link.resolution
                self._usages[index, path] = usage_of(resolution, self.name, index, path)
        return self._usages[index, path]

    def _address_of(self, value: Any, index: int | None, path: Path, held: _Held) -> int:
        if callable(value):
            return self._callback_address(value, None if path else index)
        if index is not None and (record := pointers.c_struct(value)):
            self._check_pointer_fields(record, index, path)
        if (address := pointers.plain_address(value)) is not None:
            return address
        held.views.append(view := pointers.view_of(value))
        address = pointers.buffer_address(view)
        is_for_c_interface = self.name.startswith(_C_INTERFACE) and _is_plain_array(value)
        if is_for_c_interface and index is not None and not self._usage(index).holds_numbers:
            wrapped = describe(self.name.removeprefix(_C_INTERFACE))
            raise BadArgument(f"can be an array only if {wrapped} is exported, and takes its rank")
        if index is not None:
            is_single = view.nbytes == view.itemsize
            kind = (index, path, view.format, view.itemsize, view.readonly, is_single)
            if kind not in self._accepted:
                buffer_types.check_buffer(view, self._usage(index, path))
                self._accepted.add(kind)
            self._check_promises(index, address, view.nbytes)
        if view.readonly and (index is None or self._usage(index, path).may_be_written):
            held.watched.append(WatchedBytes(view))
        return address

    def _check_pointer_fields(self, record: Any, index: int, path: Path) -> None:
        """Those of a ctypes struct, as in the descriptors that MLIR's Python package makes."""
        if (index, path, record) in self._accepted:
            return
        resolution = self._loaded.resolved.link.resolution
        for name, offset, view in pointers.pointer_fields(record):
            with delaying_forks():
                usage = usage_of(resolution, self.name, index, path, behind=offset)
            try:
                buffer_types.check_buffer(view, usage)
            except BadArgument as fault:
                complaint = fault.diagnostics[0].message.partition(";")[0]
                raise BadArgument(f"has the field {name!r}, whose array {complaint}") from None
        self._accepted.add((index, path, record))

    def _check_promises(self, index: int, address: int, size: int) -> None:
        """The size and alignment that the parameter's attributes let the code count on."""
        if index not in self._promises:
            value = self._header.parameters[index].attributes.value
            pointee = value("byval") or value("sret")
            least = self._layout.size(parse_type(pointee)) if pointee else value("dereferenceable")
            self._promises[index] = (int(least or 0), int(value("align") or 1))
        least_size, alignment = self._promises[index]
        if size < least_size:
            raise BadArgument(f"has {size} bytes, but the function needs {least_size}")
        if address % alignment:
            raise BadArgument(f"must be aligned to {alignment} bytes")

    def _callback_address(self, value: Callable[..., Any], index: int | None) -> int:
        calls = self._usage(index).calls if index is not None else []
        spelled = self._header.parameters[index].type if index is not None else None
        pointee = spelled.pointee if isinstance(spelled, Pointer) else None
        types = {call.function_type for call in calls}
        types = types or ({pointee} if isinstance(pointee, FunctionType) else set())
        if len(types) == 1:
            (type_,) = types
            given = [each.attributes for each in calls[0].arguments] if calls else None
            return self._loaded.callbacks.address(value, type_, given)
        if not types and index is not None and self._usage(index).elements:
            raise BadArgument("is a function, but is used as data")
        return self._loaded.callbacks.address(value, None)


class Specialized(Function):
    """Has the signature of the function that it was made from, and checks its assumptions."""

    _trusts_addresses = False  # `noalias` is checked on arrays

    def __init__(self, loaded: Loaded, name: str, assumed: Assumptions) -> None:
        from .specialization.recompile import specialized_function

        address, self._variables = specialized_function(loaded, name, assumed)
        super().__init__(loaded, name, address)
        self._assumed = assumed

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) == len(self._header.parameters):
            self._assumed.check_constants(arguments)
        return super().__call__(*arguments)

    def _call_expanded(self, arguments: tuple[Any, ...], memrefs: int) -> Any:
        self._assumed.check_constants(arguments)
        return super()._call_expanded(arguments, memrefs=0)

    def _check_pointers(self, arguments: tuple[Any, ...]) -> bool:
        return self._assumed.check_arrays(arguments, self._variables)
