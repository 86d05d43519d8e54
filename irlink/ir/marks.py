"""The attributes and names by which device calls, trap stubs and clones are known."""

DEVICE_CALL = '"device-call"'
FUNCTION_ID = '"cudaq-fnid"'
STUB = '"irlink-stub"'
SCOPED = '"scoped"'  # on a clone that the `specialize` pass made
SOURCE_NAME = '"irlink-source-name"'  # on a function that its callers know by another name
TRAP_FUNCTION = "__quantum__qis__trap"
UNREACHABLE_CODE = 2  # what a stub, too, gives the trap function
RESOLVE_POINTER_PREFIX = "__irlink_resolve_device_ptr"
EXTRACT_POINTER = "__nvqpp__device_extract_device_ptr"
