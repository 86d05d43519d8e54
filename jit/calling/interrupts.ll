; Lets Ctrl-C end a guarded call of the main thread. See interrupts.py.
;
; Python's handler of SIGINT only sets a flag. Ours calls that, and starts a timer. The timer's
; signal looks where the main thread is, again and again, until that is code which the JIT loaded.
; There no lock of the C library's or the interpreter's is half taken, so Python's own handlers can
; run, and the call can be left if one raises.

; { the main thread, the offset of the program counter in a ucontext_t, the timer's signal,
;   a function that looks for the library at an address, what it gives if there is none,
;   the Python function `may_leave` }
%Settings = type { i64, i64, i32, ptr, i32, ptr }
; `struct sigaction`: { handler, mask, flags, restorer }
%Action = type { ptr, [16 x i64], i32, ptr }
%Time = type { i64, i64 }

@irlink.interrupt_settings = global %Settings zeroinitializer
@irlink.shared = external global i32 ; its first field is the key of each thread's guard

@timer = private global ptr null
@pythons_handler = private global ptr null
@foreign_handler = private global ptr null
@last_call = private global i64 0 ; when it began, in nanoseconds
@presses = private global i32 0 ; that have had no answer
@has_warned = private global i1 false
@soon = private constant [2 x %Time] [%Time zeroinitializer, %Time { i64 0, i64 1000000 }]
@warning = private constant [81 x i8] c"\0Airlink: this call can't be left safely now. Interrupt again to end the process.\0A"
@no_arguments = private constant i8 0

declare i32 @irlink.system.sigaction(i32, ptr, ptr)
declare ptr @irlink.system.signal(i32, ptr)
declare i32 @irlink.system.raise(i32)
declare i32 @irlink.system.timer_create(i32, ptr, ptr)
declare i32 @irlink.system.timer_settime(ptr, i32, ptr, ptr)
declare i32 @irlink.system.clock_gettime(i32, ptr)
declare i32 @irlink.system.dladdr(ptr, ptr)
declare i64 @irlink.system.write(i32, ptr, i64)
declare ptr @irlink.system.__errno_location()
declare i64 @irlink.system.pthread_self()
declare ptr @irlink.system.pthread_getspecific(i32)
declare i32 @irlink.system.pthread_timedjoin_np(i64, ptr, ptr)
declare i32 @irlink.system.pthread_sigqueue(i64, i32, i64)
declare i32 @PyErr_CheckSignals()
declare i32 @PyGILState_Check()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare i64 @PyLong_AsLong(ptr)
declare void @Py_DecRef(ptr)
; See callbacks.ll.
declare void @irlink.enter_python(ptr)
declare ptr @irlink.exit_python(ptr)
declare void @irlink.keep_exception(i64)
declare void @irlink.leave_for_python(ptr) noreturn

define private i1 @is_main_thread() {
  %main = load i64, ptr @irlink.interrupt_settings
  %self = call i64 @irlink.system.pthread_self()
  %is_main = icmp eq i64 %self, %main
  ret i1 %is_main
}

define private i32 @timer_signal() {
  %signal = load i32, ptr getelementptr (%Settings, ptr @irlink.interrupt_settings, i32 0, i32 2)
  ret i32 %signal
}

define private ptr @own_guard() {
  %key = load i32, ptr @irlink.shared
  %guard = call ptr @irlink.system.pthread_getspecific(i32 %key)
  ret ptr %guard
}

define private i64 @now(i32 %clock) {
  %time = alloca %Time
  call i32 @irlink.system.clock_gettime(i32 %clock, ptr %time)
  %both = load %Time, ptr %time
  %seconds = extractvalue %Time %both, 0
  %rest = extractvalue %Time %both, 1
  %whole = mul i64 %seconds, 1000000000
  %nanoseconds = add i64 %whole, %rest
  ret i64 %nanoseconds
}

define private void @look_again_soon() {
  %timer = load ptr, ptr @timer
  call i32 @irlink.system.timer_settime(ptr %timer, i32 0, ptr @soon, ptr null)
  ret void
}

define private void @answered() {
  store atomic i32 0, ptr @presses monotonic, align 4
  store i1 false, ptr @has_warned
  ret void
}

; Makes the timer, for the thread with this kernel id. Gives 0 if it could.
define i32 @irlink.start_interrupts(i32 %thread) {
  %event = alloca [16 x i32], align 8 ; `struct sigevent`
  %action = alloca %Action
  %signal = call i32 @timer_signal()
  %with_signal = insertvalue [16 x i32] zeroinitializer, i32 %signal, 2
  %with_kind = insertvalue [16 x i32] %with_signal, i32 4, 3 ; SIGEV_THREAD_ID
  %with_thread = insertvalue [16 x i32] %with_kind, i32 %thread, 4
  store [16 x i32] %with_thread, ptr %event
  ; SA_SIGINFO, SA_RESTART, and SA_NODEFER since a jump out would leave the signal blocked
  store %Action { ptr @on_timer, [16 x i64] zeroinitializer, i32 u0x50000004, ptr null }, ptr %action
  call i32 @irlink.system.sigaction(i32 %signal, ptr %action, ptr null)
  call void @answered()
  %status = call i32 @irlink.system.timer_create(i32 1, ptr %event, ptr @timer)
  ret i32 %status
}

define private ptr @library_of(ptr %address) {
  %place = alloca [4 x ptr] ; `Dl_info`
  store [4 x ptr] zeroinitializer, ptr %place
  call i32 @irlink.system.dladdr(ptr %address, ptr %place)
  %base.at = getelementptr ptr, ptr %place, i64 1
  %base = load ptr, ptr %base.at
  ret ptr %base
}

; Call this before each call. `signal.signal` takes our handler away, and a notebook calls that for
; every cell. To ask the kernel costs half as much as a whole short call, so a call does not ask if
; the last began under 2 microseconds ago, which is less than `signal.signal` takes.
define void @irlink.watch_interrupts() {
entry:
  %action = alloca %Action
  %is_main = call i1 @is_main_thread()
  br i1 %is_main, label %time, label %done
time:
  call void @answered()
  %now = call i64 @now(i32 1) ; CLOCK_MONOTONIC
  %last = load i64, ptr @last_call
  store i64 %now, ptr @last_call
  %gap = sub i64 %now, %last
  %is_recent = icmp ult i64 %gap, 2000
  br i1 %is_recent, label %done, label %ask
ask:
  call i32 @irlink.system.sigaction(i32 2, ptr null, ptr %action)
  %handler = load ptr, ptr %action
  %foreign = load ptr, ptr @foreign_handler
  %is_ours = icmp eq ptr %handler, @on_interrupt
  %is_foreign = icmp eq ptr %handler, %foreign
  %is_known = or i1 %is_ours, %is_foreign
  br i1 %is_known, label %done, label %identify
identify:
  %its_library = call ptr @library_of(ptr %handler)
  %python = call ptr @library_of(ptr @PyErr_CheckSignals)
  %is_pythons = icmp eq ptr %its_library, %python
  br i1 %is_pythons, label %install, label %leave_alone
install:
  store ptr %handler, ptr @pythons_handler
  store ptr @on_interrupt, ptr %action
  call i32 @irlink.system.sigaction(i32 2, ptr %action, ptr null)
  br label %done
leave_alone:
  store ptr %handler, ptr @foreign_handler
  br label %done
done:
  ret void
}

define private void @on_interrupt(i32 %signal) uwtable {
  %errno.at = call ptr @irlink.system.__errno_location()
  %errno = load i32, ptr %errno.at
  %handler = load ptr, ptr @pythons_handler
  call void %handler(i32 %signal)
  atomicrmw add ptr @presses, i32 1 monotonic
  call void @look_again_soon()
  store i32 %errno, ptr %errno.at
  ret void
}

; Runs Python's signal handlers. Gives whether the call must now be left.
define private i1 @must_leave() uwtable {
entry:
  %visit = alloca [2 x ptr]
  call void @irlink.enter_python(ptr %visit)
  %status = call i32 @PyErr_CheckSignals()
  %has_raised = icmp ne i32 %status, 0
  br i1 %has_raised, label %keep, label %ask
keep:
  call void @irlink.keep_exception(i64 0)
  br label %ask
ask:
  %may_leave = load ptr, ptr getelementptr (%Settings, ptr @irlink.interrupt_settings, i32 0, i32 5)
  %object = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %may_leave, ptr @no_arguments)
  %was_interrupted = icmp eq ptr %object, null
  br i1 %was_interrupted, label %keep, label %decide
decide:
  %verdict = call i64 @PyLong_AsLong(ptr %object)
  call void @Py_DecRef(ptr %object)
  call ptr @irlink.exit_python(ptr %visit)
  %must_wait = icmp eq i64 %verdict, 2
  br i1 %must_wait, label %done, label %answer
answer:
  call void @answered()
  br label %done
done:
  %must_leave = icmp eq i64 %verdict, 1
  ret i1 %must_leave
}

; Call this only where the main thread may be left.
define private void @safe_point(ptr %guard) uwtable {
  %must_leave = call i1 @must_leave()
  br i1 %must_leave, label %leave, label %stay
leave:
  call void @irlink.leave_for_python(ptr %guard)
  unreachable
stay:
  ret void
}

define private i1 @is_in_loaded_code(ptr %context) {
  %found = alloca [32 x ptr]
  %settings = load %Settings, ptr @irlink.interrupt_settings
  %offset = extractvalue %Settings %settings, 1
  %find_library = extractvalue %Settings %settings, 3
  %none = extractvalue %Settings %settings, 4
  %counter.at = getelementptr i8, ptr %context, i64 %offset
  %counter = load ptr, ptr %counter.at
  %result = call i32 %find_library(ptr %counter, ptr %found)
  %is_in_no_library = icmp eq i32 %result, %none
  ret i1 %is_in_no_library
}

; The second press that has had no answer warns, and the third ends the process.
define private void @insist() {
entry:
  %presses = load atomic i32, ptr @presses monotonic, align 4
  switch i32 %presses, label %die [ i32 0, label %done  i32 1, label %retry  i32 2, label %second ]
second:
  %has_warned = load i1, ptr @has_warned
  br i1 %has_warned, label %retry, label %warn
warn:
  store i1 true, ptr @has_warned
  call i64 @irlink.system.write(i32 2, ptr @warning, i64 81)
  br label %retry
die:
  %was_warned = load i1, ptr @has_warned
  br i1 %was_warned, label %end_process, label %too_quick
too_quick:
  store atomic i32 2, ptr @presses monotonic, align 4
  br label %warn
end_process:
  call ptr @irlink.system.signal(i32 2, ptr null)
  call i32 @irlink.system.raise(i32 2)
  br label %done
retry:
  call void @look_again_soon()
  br label %done
done:
  ret void
}

; Any other thread than the main one gets this signal from `irlink.join`, and leaves if it can.
define private void @on_timer(i32 %signal, ptr %details, ptr %context) uwtable {
entry:
  %errno.at = call ptr @irlink.system.__errno_location()
  %errno = load i32, ptr %errno.at
  %is_main = call i1 @is_main_thread()
  %guard = call ptr @own_guard()
  %is_guarded = icmp ne ptr %guard, null
  br i1 %is_guarded, label %look, label %done
look:
  %is_safe = call i1 @is_in_loaded_code(ptr %context)
  br i1 %is_main, label %main, label %worker
worker:
  br i1 %is_safe, label %leave, label %done
leave:
  call void @irlink.leave_for_python(ptr %guard)
  unreachable
main:
  %presses = load atomic i32, ptr @presses monotonic, align 4
  %is_wanted = icmp ne i32 %presses, 0
  %can_answer = and i1 %is_safe, %is_wanted
  br i1 %can_answer, label %check_lock, label %later
check_lock: ; a ctypes callback has the interpreter's lock, and keeps the guard
  %has_lock = call i32 @PyGILState_Check()
  %is_in_python = icmp ne i32 %has_lock, 0
  br i1 %is_in_python, label %later, label %answer
answer:
  call void @safe_point(ptr %guard)
  br label %later
later:
  call void @insist()
  br label %done
done:
  store i32 %errno, ptr %errno.at
  ret void
}

; A loop that mostly waits is hardly ever seen in its own code, so its waits end with this.
define void @irlink.after_wait() uwtable {
entry:
  %presses = load atomic i32, ptr @presses monotonic, align 4
  %is_wanted = icmp ne i32 %presses, 0
  br i1 %is_wanted, label %look, label %done
look:
  %is_main = call i1 @is_main_thread()
  %guard = call ptr @own_guard()
  %is_guarded = icmp ne ptr %guard, null
  %can_answer = and i1 %is_main, %is_guarded
  br i1 %can_answer, label %answer, label %done
answer:
  %errno.at = call ptr @irlink.system.__errno_location()
  %errno = load i32, ptr %errno.at
  call void @safe_point(ptr %guard)
  store i32 %errno, ptr %errno.at
  br label %done
done:
  ret void
}

; `pthread_join`, for a thread that runs under a guard. An interrupt sets `%stopped` to 2, and then
; the thread is made to leave.
define void @irlink.join(i64 %thread, ptr %stopped.at) uwtable {
entry:
  %deadline = alloca %Time
  %is_main = call i1 @is_main_thread()
  %signal = call i32 @timer_signal()
  br label %again
again:
  %stopped = load atomic i32, ptr %stopped.at monotonic, align 4
  %is_abandoned = icmp eq i32 %stopped, 2
  br i1 %is_abandoned, label %recall, label %wait
recall:
  call i32 @irlink.system.pthread_sigqueue(i64 %thread, i32 %signal, i64 0)
  call void @insist()
  br label %wait
wait:
  %patience = select i1 %is_abandoned, i64 1000000, i64 50000000
  %now = call i64 @now(i32 0) ; CLOCK_REALTIME
  %then = add i64 %now, %patience
  %seconds = udiv i64 %then, 1000000000
  %rest = urem i64 %then, 1000000000
  %with_seconds = insertvalue %Time poison, i64 %seconds, 0
  %time = insertvalue %Time %with_seconds, i64 %rest, 1
  store %Time %time, ptr %deadline
  %status = call i32 @irlink.system.pthread_timedjoin_np(i64 %thread, ptr null, ptr %deadline)
  %has_ended = icmp eq i32 %status, 0
  br i1 %has_ended, label %done, label %still_running
still_running:
  %may_ask = icmp ugt i1 %is_main, %is_abandoned
  br i1 %may_ask, label %ask, label %again
ask:
  %must_leave = call i1 @must_leave()
  br i1 %must_leave, label %abandon, label %again
abandon:
  store atomic i32 2, ptr %stopped.at monotonic, align 4
  br label %again
done:
  ret void
}
