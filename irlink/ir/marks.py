"""The attributes and names by which device calls, trap stubs and clones are known."""

DEVICE_CALL = '"device-call"'
FUNCTION_ID = '"cudaq-fnid"'
STUB = '"irlink-stub"'
SCOPED = '"scoped"'  # on a clone that the `specialize` pass made
SOURCE_NAME = '"irlink-source-name"'  # on a function that its callers know by another name
QIR_PREFIX = "__quantum__"
TRAP_FUNCTION = "__quantum__qis__trap"
UNREACHABLE_CODE = 2  # what a stub, too, gives the trap function
RESOLVE_POINTER_PREFIX = "__irlink_resolve_device_ptr"
DECLARATION_PREFIX = "__irlink_device_declare_"  # then a function's name; the value is its C type
TRAP_REASON = '"irlink-trap-reason"'  # what a function's traps say; on a trap, that it has a site
ACQUIRE_FRAME = "__cudaq_device_call_acquire_realtime_frame"
DISPATCH_FRAME = "__cudaq_device_call_dispatch_realtime_frame"
RELEASE_FRAME = "__cudaq_device_call_safely_release_realtime_frame"
EXTRACT_POINTER = "__nvqpp__device_extract_device_ptr"
ANNOTATIONS = "llvm.global.annotations"  # its strings may mark device functions
# A function whose name starts so is no device function, however it is marked.
NEVER_DEVICE = (
    "llvm.",
    ACQUIRE_FRAME,
    DISPATCH_FRAME,
    RELEASE_FRAME,
    "irlink.device.",
    TRAP_FUNCTION,
    RESOLVE_POINTER_PREFIX,
    EXTRACT_POINTER,
)
