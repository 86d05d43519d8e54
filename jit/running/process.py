"""Runs a program as a process of its own would run, for `irlink run`.

The work is done in a fork of the command, which waits so that it can tell of a crash.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count, takewhile
from typing import NoReturn

from irlink.ir.syntax.headers import FunctionHeader
from irlink.ir.syntax.lexer import encode
from irlink.ir.syntax.types import VOID, Integer, Pointer
from irlink.jit.loader import crash_handler, runtime, system
from irlink.jit.loader.image import Compiled, Image
from irlink.jit.loader.lookup import NoSuchSymbol, function_header
from irlink.support import workers
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, TrapError, error

_PR_SET_PDEATHSIG = 1
_LC_ALL = 6
_BY_BLOCK, _BY_LINE, _BUFSIZ = 0, 1, 8192
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# A terminal sends these to the program too.
_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_SI_KERNEL = 0x80
# A shell does not mention these.
_QUIET = (signal.SIGINT, signal.SIGPIPE)
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")


def _wait_for(child: int, watched: set[signal.Signals]) -> int:
    while True:
        # With a time limit, since another thread may take the child's signal.
        arrived = signal.sigtimedwait(watched, 0.2)
        if arrived and arrived.si_signo != signal.SIGCHLD:
            if arrived.si_signo not in _FROM_THE_TERMINAL or arrived.si_code != _SI_KERNEL:
                os.kill(child, arrived.si_signo)
        elif (ended := os.waitpid(child, os.WNOHANG))[0]:
            return os.waitstatus_to_exitcode(ended[1])


def restore_signals() -> None:
    """Undo what Python and the command have set. What their caller ignored stays ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    # Python ignores these as it starts, and keeps no record of how they were.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def _restore_locale_variable() -> None:
    """In the C locale Python sets LC_CTYPE (PEP 538). The kernel has what the caller gave."""
    if os.environ.get("LC_CTYPE") not in _COERCED_LOCALES:
        return
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = [each for each in file.read().split(b"\0") if each.startswith(b"LC_CTYPE=")]
        if given:
            os.environb[b"LC_CTYPE"] = given[0].partition(b"=")[2]
        else:
            del os.environ["LC_CTYPE"]


def _restore_buffering() -> None:
    """With -u or PYTHONUNBUFFERED, Python takes the buffers of C's streams too."""
    if not getattr(sys.__stdout__, "write_through", False):
        return
    allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", system.libc))
    for descriptor, name in enumerate(("stdin", "stdout")):
        with suppress(OSError):  # it may be closed
            size = min(os.fstat(descriptor).st_blksize or _BUFSIZ, _BUFSIZ)  # as glibc chooses
            stream = ctypes.c_void_p.in_dll(system.libc, name)
            mode = _BY_LINE if os.isatty(descriptor) else _BY_BLOCK
            system.libc.setvbuf(
                stream, ctypes.c_void_p(allocate(size)), mode, ctypes.c_size_t(size)
            )


def _be_the_program(work: Callable[[], int], report: Callable[[Error], int]) -> NoReturn:
    status = 1
    try:
        crash_handler.dedicate_process()
        restore_signals()
        _restore_locale_variable()
        status = work()
    except TrapError as trap:
        runtime.die_of(trap)
    except Error as fault:
        status = report(fault)
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else 1
    except BaseException as fault:
        if os.environ.get("IRLINK_TRACEBACK"):
            sys.excepthook(type(fault), fault, fault.__traceback__)
        status = report(Error(f"internal error: {type(fault).__name__}: {fault}"))
    finally:
        try:
            workers.shut_down()
            sys.stdout.flush()
        finally:
            system.libc.exit(ctypes.c_int(status))
    raise AssertionError("exit returned")


def _signal_name(number: int) -> str:
    try:
        return f"{signal.Signals(number).name} ({signal.strsignal(number)})"
    except ValueError:  # real-time signals have no names, and neither have glibc's own two
        return f"signal {number}"


def _is_being_debugged() -> bool:
    with suppress(OSError), open("/proc/self/status", "rb") as file:
        return file.read().partition(b"\nTracerPid:\t")[2][:1] not in (b"0", b"")
    return False


def supervise(work: Callable[[], int], report: Callable[[Error], int]) -> int:
    """Do `work` in a child process, and return the exit status that a shell would give."""
    workers.shut_down()
    if _is_being_debugged():  # a debugger would stay with the parent
        _be_the_program(work, report)
    watched = {signal.SIGCHLD, *_PASSED_ON, *_FROM_THE_TERMINAL}
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
    before = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    try:
        child = os.fork()
        if child == 0:
            system.libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            if ignores_children:
                signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
            _be_the_program(work, report)
        status = _wait_for(child, watched)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    if status >= 0:
        return status
    if -status not in _QUIET:
        report(Error(f"the program was killed by {_signal_name(-status)}"))
    return 128 - status


def _is_like_main(header: FunctionHeader) -> bool:
    types = [parameter.type for parameter in header.parameters]
    takes_argv = (
        len(types) in (2, 3)
        and isinstance(types[0], Integer)
        and all(isinstance(each, Pointer) for each in types[1:])
    )
    takes_argc = header.name == "main" and types == [Integer(32)]
    gives_status = header.result in (VOID, *map(Integer, (1, 8, 16, 32, 64)))
    return gives_status and not header.convention and (not types or takes_argv or takes_argc)


def _run_like_main(image: Image, header: FunctionHeader, arguments: Sequence[str]) -> NoReturn:
    environment = ctypes.c_void_p.in_dll(system.libc, "environ")
    variables = map(ctypes.cast(environment, ctypes.POINTER(ctypes.c_char_p)).__getitem__, count())
    # As on a new process's stack, the environment follows the arguments.
    words = [*map(encode, arguments), None, *takewhile(lambda v: v is not None, variables), None]
    argv = (ctypes.c_char_p * len(words))(*words)
    environment.value = ctypes.addressof(argv) + (len(arguments) + 1) * ctypes.sizeof(environment)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    for name, start in (
        ("name", 0),
        ("short_name", encode(arguments[0]).rfind(b"/") + 1),
    ):  # for `assert`
        variable = ctypes.c_void_p.in_dll(system.libc, f"program_invocation_{name}")
        variable.value = ctypes.c_size_t.from_buffer(argv).value + start
    system.libc.setlocale(_LC_ALL, b"C")
    _restore_buffering()
    image.register_destructors()
    for constructor in image.constructors():
        prototype(constructor)(len(arguments), argv, environment)
    status = prototype(image.addresses[header.name])(len(arguments), argv, environment)
    bits = header.result.bits if isinstance(header.result, Integer) else 0
    system.libc.exit(status & (2 ** min(bits, 8) - 1))  # while the image and argv are still alive
    raise AssertionError("exit returned")


def _numbers(header: FunctionHeader, arguments: Sequence[str]) -> list[int | float]:
    types = [parameter.type for parameter in header.parameters]
    if all(isinstance(each, Integer) or str(each) in ("float", "double") for each in types):
        try:
            pairs = zip(types, arguments, strict=True)
            return [int(text, 0) if isinstance(t, Integer) else float(text) for t, text in pairs]
        except ValueError:
            hint = f"give it {len(types)} such number{'s' * (len(types) != 1)} after '--'"
    else:
        hint = "an entry takes nothing, numbers, or argc and argv; call others from Python"
    takes = ", ".join(map(str, types))
    raise Error(error(f"the entry {describe(header.name)} takes ({takes})", None, hint))


def _entry_header(compiled: Compiled, entry: str, libraries: Sequence[str]) -> FunctionHeader:
    """`main` may be in a native object."""
    try:
        return function_header(compiled.resolved, entry)
    except NoSuchSymbol:
        from irlink.linker.inputs.native_symbols import native_objects

        if entry != "main" or not any(entry in each.defines for each in native_objects(libraries)):
            raise
    from irlink.ir.module import Module

    return Module("declare i32 @main(i32, ptr, ptr)").functions[0].header


def run_entry(
    compiled: Compiled,
    entry: str,
    arguments: Sequence[str],
    libraries: Sequence[str],
    explains_crashes: bool = False,
) -> int:
    """Run a function as the whole life of this process. `arguments` start with the program's name.

    An integer result is the exit status. Any other is printed. Without `explains_crashes`, all
    that a function like `main` leaves on standard error is its own.
    """
    header = _entry_header(compiled, entry, libraries)
    if _is_like_main(header):
        image = Image(compiled, libraries, exports=[entry])
        if explains_crashes:
            image.watch_for_crashes()
        image.join_process(is_alone=True)
        _run_like_main(image, header, arguments)
    from irlink.jit.program import Program

    numbers = _numbers(header, arguments[1:])
    with Program(compiled, libraries) as program:
        result = program[entry](*numbers)
    if isinstance(result, int) and isinstance(header.result, Integer):
        return result % 256
    if result is not None:
        print(result)
    return 0
