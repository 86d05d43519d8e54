"""Words the traps with which a kernel reports a frame's status, whose codes mean other things."""

from __future__ import annotations

from irlink.ir import Builder, Constant, Function, Instruction, Value, marks
from irlink.support.demangle import describe
from irlink.transforms.device.handler import Status
from irlink.transforms.device.requests import failed_ids, misfit_ids

from .settings import DEVICE_CALL_SITE, TRAP_SITE

_MEANINGS = {
    Status.INVALID_ARGUMENT: "invalid argument; the request does not fit the function's parameters",
    Status.NOT_INITIALISED: "the provider is not initialised",
    Status.CUDA_ERROR: "the provider had a CUDA error",
    Status.TIMEOUT: "the provider timed out",
    Status.RESPONSE_TOO_LARGE: "response too large; the kernel expects a smaller result",
    Status.REMOTE_ERROR: (
        "remote error; no device function has that id, or it resized its output "
        "(one that no input defines needs IRLINK_DEVICE_DECLARE)"
    ),
}
_MISFIT = "the response has the wrong length; the kernel expects a larger result"


def _name_site(trap: Instruction, caller: str) -> None:
    statuses = failed_ids(trap)
    is_remote_error = [str(code) for code in trap.arguments] == [str(Status.REMOTE_ERROR)]
    ids = statuses or (misfit_ids(trap) if is_remote_error else set())
    if not ids:
        return
    module, builder, (code,) = trap.function.module, Builder.before(trap), trap.arguments
    which = "" if None in ids else f" of the id {' or '.join(sorted(map(str, ids)))}"

    def text(meaning: str) -> Value:
        message = f"{DEVICE_CALL_SITE}{which} in {describe(caller)} failed: {meaning}"
        name = f"irlink.site.{len(module.symbols)}"
        return module.add_variable(name, Constant.string(message), is_constant=True)

    site = text("the provider gave a status of its own" if statuses else _MISFIT)
    for status, meaning in _MEANINGS.items() if statuses else ():
        is_this = builder.icmp("eq", code, Constant.integer(status.value, code.type))
        site = builder.select(is_this, text(meaning), site)
    builder.call(module.symbols[TRAP_SITE], site)
    trap.call = trap.call._replace(attributes=trap.call.attributes.adding(marks.TRAP_REASON))


def name_frame_traps(function: Function, name: str) -> None:
    """Each such trap gets its site, and a mark that says so."""
    for trap in list(function.calls(marks.TRAP_FUNCTION)):
        _name_site(trap, name)
