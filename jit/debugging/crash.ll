; Handles a fatal signal: collects the stack, and has a new process print it (see report.py).
; The heap may be damaged and any lock may be held, so nothing here allocates or enters Python.
; All programs share one copy. `irlink.system.f` is the system's `f`.

; `Settings` in crashes.py: { the first Entry, the process to report on, whether it has no other
; job, the reporter's argv, its environment, then the four numbers of a `Registers` }
%Settings = type { ptr, i64, i64, ptr, ptr, i64, i64, i64, i64 }
; `Entry` in registry.py: { next, previous, object file, its size, where its code starts, and ends }
%Entry = type { ptr, ptr, ptr, i64, i64, i64 }
; `Crash` in report.py: { signal, si_code, si_addr, pc, sp, how many frames follow }
%Crash = type { i64, i64, i64, i64, i64, i64 }
; struct sigaction, and stack_t
%Action = type { ptr, [16 x i64], i32, ptr }
%Stack = type { ptr, i32, i64 }

@irlink.crash.settings = global %Settings zeroinitializer
; By signal: what handled it before we did.
@irlink.crash.earlier = global [16 x %Action] zeroinitializer
; Each thread's signal stack. It has a destructor.
@irlink.crash.stack_key = global i32 0

; The thread that is reporting, or 0. Only that thread uses the variables below.
@reporter = private global i64 0
@crash = private global %Crash zeroinitializer
@frames = private global ptr null
@is_unwinding = private global i1 false
@after_unwinding = private global [64 x i64] zeroinitializer, align 16
@has_reported = private global i1 false

; SA_SIGINFO | SA_ONSTACK | SA_RESTART
@holding = private constant %Action { ptr @irlink.crash.on_signal, [16 x i64] zeroinitializer, i32 402653188, ptr null }
@threads_folder = private constant [16 x i8] c"/proc/self/task\00"
@dump_name = private constant [13 x i8] c"irlink-crash\00"

declare i32 @irlink.system._Unwind_Backtrace(ptr, ptr)
declare i64 @irlink.system._Unwind_GetIPInfo(ptr, ptr)
declare i32 @irlink.system._setjmp(ptr) returns_twice
declare void @irlink.system._longjmp(ptr, i32) noreturn
declare ptr @irlink.system.mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @irlink.system.munmap(ptr, i64)
declare i32 @irlink.system.memfd_create(ptr, i32)
declare i32 @irlink.system.open(ptr, i32, ...)
declare i64 @irlink.system.write(i32, ptr, i64)
declare i32 @irlink.system.close(i32)
declare i32 @irlink.system.dup2(i32, i32)
declare i32 @irlink.system.vfork() returns_twice
declare i32 @irlink.system.execve(ptr, ptr, ptr)
declare void @irlink.system._exit(i32) noreturn
declare i32 @irlink.system.waitpid(i32, ptr, i32)
declare i32 @irlink.system.__cxa_atexit(ptr, ptr, ptr)
declare i32 @irlink.system.getpid()
declare extern_weak i32 @irlink.system.gettid()
declare extern_weak i32 @irlink.system.tgkill(i32, i32, i32)
declare extern_weak i64 @irlink.system.getdents64(i32, ptr, i64)
declare i32 @irlink.system.atoi(ptr)
declare i32 @irlink.system.usleep(i32)
declare i32 @irlink.system.raise(i32)
declare i32 @irlink.system.sigaction(i32, ptr, ptr)
declare i32 @irlink.system.sigaltstack(ptr, ptr)
declare ptr @irlink.system.malloc(i64)
declare void @irlink.system.free(ptr)
declare i64 @irlink.system.pthread_self()
declare i32 @irlink.system.pthread_create(ptr, ptr, ptr, ptr)
declare ptr @irlink.system.pthread_getspecific(i32)
declare i32 @irlink.system.pthread_setspecific(i32, ptr)

define private i64 @setting(i64 %index) {
  %at = getelementptr i64, ptr @irlink.crash.settings, i64 %index
  %value = load i64, ptr %at
  ret i64 %value
}

; ---- A thread that has overflowed its stack needs another, of 128 kB, to handle the signal on.

define void @irlink.watch_thread() {
  %key = load i32, ptr @irlink.crash.stack_key
  %known = call ptr @irlink.system.pthread_getspecific(i32 %key)
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %map, label %done
map:
  ; PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS
  %memory = call ptr @irlink.system.mmap(ptr null, i64 131072, i32 3, i32 34, i32 -1, i64 0)
  %failed = icmp eq ptr %memory, inttoptr (i64 -1 to ptr)
  br i1 %failed, label %done, label %use
use:
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr %memory)
  call void @set_stack(ptr %memory, i32 0)
  br label %done
done:
  ret void
}

define private void @set_stack(ptr %memory, i32 %flags) {
  %stack = alloca %Stack
  %with_memory = insertvalue %Stack { ptr null, i32 0, i64 131072 }, ptr %memory, 0
  %value = insertvalue %Stack %with_memory, i32 %flags, 1
  store %Stack %value, ptr %stack
  call i32 @irlink.system.sigaltstack(ptr %stack, ptr null)
  ret void
}

define void @irlink.crash.free_stack(ptr %memory) {
  call void @set_stack(ptr null, i32 2) ; SS_DISABLE
  call i32 @irlink.system.munmap(ptr %memory, i64 131072)
  ret void
}

; Stands in for pthread_create.
define i32 @irlink.create_thread(ptr %thread, ptr %attributes, ptr %function, ptr %argument) {
  %pair = call ptr @irlink.system.malloc(i64 16)
  %is_full = icmp eq ptr %pair, null
  br i1 %is_full, label %refuse, label %create
refuse:
  ret i32 11 ; EAGAIN
create:
  store ptr %function, ptr %pair
  %argument.at = getelementptr ptr, ptr %pair, i64 1
  store ptr %argument, ptr %argument.at
  %status = call i32 @irlink.system.pthread_create(ptr %thread, ptr %attributes, ptr @start_thread, ptr %pair)
  %failed = icmp ne i32 %status, 0
  %unused = select i1 %failed, ptr %pair, ptr null
  call void @irlink.system.free(ptr %unused)
  ret i32 %status
}

define private ptr @start_thread(ptr %pair) uwtable {
  %function = load ptr, ptr %pair
  %argument.at = getelementptr ptr, ptr %pair, i64 1
  %argument = load ptr, ptr %argument.at
  call void @irlink.system.free(ptr %pair)
  call void @irlink.watch_thread()
  %result = musttail call ptr %function(ptr %argument)
  ret ptr %result
}

; ---- Collecting the stack

; A frame is an address inside its current instruction. The top bit marks one that a signal
; interrupted. There is room for 2^20.
define private i32 @note_frame(ptr %context, ptr %unused) {
  %is_exact.at = alloca i32
  %next = call i64 @irlink.system._Unwind_GetIPInfo(ptr %context, ptr %is_exact.at)
  %flag = load i32, ptr %is_exact.at
  %is_exact = icmp ne i32 %flag, 0
  %marked = or i64 %next, -9223372036854775808
  %in_call = call i64 @llvm.usub.sat.i64(i64 %next, i64 1)
  %frame = select i1 %is_exact, i64 %marked, i64 %in_call
  %count.at = getelementptr %Crash, ptr @crash, i32 0, i32 5
  %count = load i64, ptr %count.at
  %frames = load ptr, ptr @frames
  %frame.at = getelementptr i64, ptr %frames, i64 %count
  store i64 %frame, ptr %frame.at
  %more = add i64 %count, 1
  store i64 %more, ptr %count.at
  %is_full = icmp eq i64 %more, 1048576
  %verdict = select i1 %is_full, i32 5, i32 0 ; _URC_END_OF_STACK, _URC_NO_REASON
  ret i32 %verdict
}

; The unwinder faults on a damaged stack. The handler then jumps back here, and what was found stays.
define private void @unwind() uwtable {
  store i64 0, ptr getelementptr (%Crash, ptr @crash, i32 0, i32 5)
  ; PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
  %frames = call ptr @irlink.system.mmap(ptr null, i64 8388608, i32 3, i32 16418, i32 -1, i64 0)
  store ptr %frames, ptr @frames
  %jumped = call i32 @irlink.system._setjmp(ptr @after_unwinding) returns_twice
  %is_back = icmp ne i32 %jumped, 0
  br i1 %is_back, label %done, label %walk
walk:
  store volatile i1 true, ptr @is_unwinding
  call i32 @irlink.system._Unwind_Backtrace(ptr @note_frame, ptr null)
  br label %done
done:
  store volatile i1 false, ptr @is_unwinding
  ret void
}

; After a call through a bad pointer no table describes the frame, so unwind as if it had returned.
define private void @unwind_from_caller(ptr %pc.at, ptr %sp.at, ptr %context) uwtable {
entry:
  %pc = load i64, ptr %pc.at
  %sp = load ptr, ptr %sp.at
  %link_offset = call i64 @setting(i64 7)
  %pushed = call i64 @setting(i64 8)
  %link.at = getelementptr i8, ptr %context, i64 %link_offset
  %is_in_register = icmp ne i64 %link_offset, 0
  %return.at = select i1 %is_in_register, ptr %link.at, ptr %sp
  %return = load i64, ptr %return.at
  %in_call = sub i64 %return, 1
  %popped = getelementptr i8, ptr %sp, i64 %pushed
  store volatile i64 %in_call, ptr %pc.at
  store volatile ptr %popped, ptr %sp.at
  call void @unwind()
  store volatile i64 %pc, ptr %pc.at
  store volatile ptr %sp, ptr %sp.at
  ret void
}

define private i1 @is_on_the_stack(ptr %object) {
entry:
  %start.at = getelementptr %Entry, ptr %object, i32 0, i32 4
  %end.at = getelementptr %Entry, ptr %object, i32 0, i32 5
  %start = load i64, ptr %start.at
  %end = load i64, ptr %end.at
  %frames = load ptr, ptr @frames
  %count = load i64, ptr getelementptr (%Crash, ptr @crash, i32 0, i32 5)
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %test ]
  %is_over = icmp eq i64 %index, %count
  br i1 %is_over, label %done, label %test
test:
  %frame.at = getelementptr i64, ptr %frames, i64 %index
  %frame = load i64, ptr %frame.at
  %address = and i64 %frame, 9223372036854775807
  %is_after = icmp uge i64 %address, %start
  %is_before = icmp ult i64 %address, %end
  %is_inside = and i1 %is_after, %is_before
  %following = add i64 %index, 1
  br i1 %is_inside, label %done, label %next
done:
  %found = phi i1 [ false, %next ], [ true, %test ]
  ret i1 %found
}

; This object or the first after it that has a frame on the stack; null if none has.
define private ptr @involved_from(ptr %first) {
entry:
  br label %next
next:
  %object = phi ptr [ %first, %entry ], [ %following, %test ]
  %is_over = icmp eq ptr %object, null
  br i1 %is_over, label %done, label %test
test:
  %is_involved = call i1 @is_on_the_stack(ptr %object)
  %following = load ptr, ptr %object
  br i1 %is_involved, label %done, label %next
done:
  ret ptr %object
}

; ---- Reporting

; Natively a crash ends every thread at once. Here one could go on to exit with 0 while the report
; is written, so each is sent SIGTRAP, and waits in the handler. qemu's own threads block that one.
define private void @hold_other_threads() {
entry:
  %buffer = alloca [1024 x i8], align 8
  %is_old_glibc = icmp eq ptr @irlink.system.tgkill, null ; before 2.30
  br i1 %is_old_glibc, label %done, label %open
open:
  call i32 @irlink.system.sigaction(i32 5, ptr @holding, ptr null)
  %folder = call i32 (ptr, i32, ...) @irlink.system.open(ptr @threads_folder, i32 0)
  %process = call i32 @irlink.system.getpid()
  %own = call i32 @irlink.system.gettid()
  br label %read
read:
  %size = call i64 @irlink.system.getdents64(i32 %folder, ptr %buffer, i64 1024)
  %has_more = icmp sgt i64 %size, 0
  br i1 %has_more, label %each, label %close
each:
  %offset = phi i64 [ 0, %read ], [ %following, %advance ]
  %record = getelementptr i8, ptr %buffer, i64 %offset
  %name = getelementptr i8, ptr %record, i64 19 ; d_name
  %thread = call i32 @irlink.system.atoi(ptr %name)
  %is_own = icmp eq i32 %thread, %own
  br i1 %is_own, label %advance, label %hold
hold:
  call i32 @irlink.system.tgkill(i32 %process, i32 %thread, i32 5)
  br label %advance
advance:
  %length.at = getelementptr i8, ptr %record, i64 16 ; d_reclen
  %short = load i16, ptr %length.at
  %length = zext i16 %short to i64
  %following = add i64 %offset, %length
  %is_inside = icmp slt i64 %following, %size
  br i1 %is_inside, label %each, label %read
close:
  call i32 @irlink.system.close(i32 %folder)
  br label %done
done:
  ret void
}

; The Crash, its frames, and then the size and bytes of each object that they are in.
define private void @write_dump(i32 %file, ptr %first) {
entry:
  call i64 @irlink.system.write(i32 %file, ptr @crash, i64 48)
  %frames = load ptr, ptr @frames
  %count = load i64, ptr getelementptr (%Crash, ptr @crash, i32 0, i32 5)
  %bytes = shl i64 %count, 3
  call i64 @irlink.system.write(i32 %file, ptr %frames, i64 %bytes)
  br label %next
next:
  %object = phi ptr [ %first, %entry ], [ %following, %write ]
  %is_over = icmp eq ptr %object, null
  br i1 %is_over, label %done, label %write
write:
  %data.at = getelementptr %Entry, ptr %object, i32 0, i32 2
  %size.at = getelementptr %Entry, ptr %object, i32 0, i32 3
  %data = load ptr, ptr %data.at
  %size = load i64, ptr %size.at
  call i64 @irlink.system.write(i32 %file, ptr %size.at, i64 8)
  call i64 @irlink.system.write(i32 %file, ptr %data, i64 %size)
  %rest = load ptr, ptr %object
  %following = call ptr @involved_from(ptr %rest)
  br label %next
done:
  ret void
}

define private void @run_reporter(i32 %file) {
  %argv = load ptr, ptr getelementptr (%Settings, ptr @irlink.crash.settings, i32 0, i32 3)
  %environment = load ptr, ptr getelementptr (%Settings, ptr @irlink.crash.settings, i32 0, i32 4)
  %python = load ptr, ptr %argv
  %child = call i32 @irlink.system.vfork() returns_twice
  switch i32 %child, label %wait [ i32 0, label %execute
                                   i32 -1, label %done ]
execute:
  call i32 @irlink.system.dup2(i32 %file, i32 0)
  call i32 @irlink.system.execve(ptr %python, ptr %argv, ptr %environment)
  call void @irlink.system._exit(i32 127)
  unreachable
wait:
  call i32 @irlink.system.waitpid(i32 %child, ptr null, i32 0)
  br label %done
done:
  ret void
}

; Prints the stack that `@unwind` has collected, unless the crash is a host's own.
define private void @report(i32 %signal) {
entry:
  %objects = load ptr, ptr @irlink.crash.settings
  %first = call ptr @involved_from(ptr %objects)
  %is_involved = icmp ne ptr %first, null
  %dedicated = call i64 @setting(i64 2)
  %is_dedicated = icmp ne i64 %dedicated, 0
  %is_ours = or i1 %is_involved, %is_dedicated
  br i1 %is_ours, label %print, label %done
print:
  store i1 true, ptr @has_reported
  %is_trap = icmp eq i32 %signal, 0
  br i1 %is_trap, label %write, label %hold
hold:
  call void @hold_other_threads()
  br label %write
write:
  %file = call i32 @irlink.system.memfd_create(ptr @dump_name, i32 0)
  call void @write_dump(i32 %file, ptr %first)
  call void @run_reporter(i32 %file)
  call i32 @irlink.system.close(i32 %file)
  br label %done
done:
  %frames = load ptr, ptr @frames
  call i32 @irlink.system.munmap(ptr %frames, i64 8388608)
  ret void
}

; A child that the program forks, as a death test does, dies as it would in a native build.
define private i1 @should_report() {
  %watched = call i64 @setting(i64 1)
  %process = call i32 @irlink.system.getpid()
  %wide = zext i32 %process to i64
  %is_watched = icmp eq i64 %wide, %watched
  ret i1 %is_watched
}

; True once this thread is the reporter. False if it is already, or after waiting for another.
define private i1 @take_turn() {
entry:
  %self = call i64 @irlink.system.pthread_self()
  %exchange = cmpxchg ptr @reporter, i64 0, i64 %self seq_cst seq_cst
  %holder = extractvalue { i64, i1 } %exchange, 0
  %is_taken = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_taken, label %done, label %busy
busy:
  %is_nested = icmp eq i64 %holder, %self
  br i1 %is_nested, label %nested, label %wait
nested:
  %is_unwinding = load volatile i1, ptr @is_unwinding
  br i1 %is_unwinding, label %give_up, label %done
give_up:
  call void @irlink.system._longjmp(ptr @after_unwinding, i32 1)
  unreachable
wait:
  call i32 @irlink.system.usleep(i32 10000)
  %now = load atomic i64, ptr @reporter seq_cst, align 8
  %is_free = icmp eq i64 %now, 0
  br i1 %is_free, label %done, label %wait
done:
  %may_go = phi i1 [ true, %entry ], [ true, %nested ], [ false, %wait ]
  ret i1 %may_go
}

define private void @describe(i32 %signal, ptr %info, ptr %context) uwtable {
entry:
  %code.at = getelementptr i8, ptr %info, i64 8
  %address.at = getelementptr i8, ptr %info, i64 16
  %pc_offset = call i64 @setting(i64 5)
  %sp_offset = call i64 @setting(i64 6)
  %pc.at = getelementptr i8, ptr %context, i64 %pc_offset
  %sp.at = getelementptr i8, ptr %context, i64 %sp_offset
  %code = load i32, ptr %code.at
  %address = load i64, ptr %address.at
  %pc = load i64, ptr %pc.at
  %sp = load i64, ptr %sp.at
  %signal.wide = sext i32 %signal to i64
  %code.wide = sext i32 %code to i64
  %crash.0 = insertvalue %Crash zeroinitializer, i64 %signal.wide, 0
  %crash.1 = insertvalue %Crash %crash.0, i64 %code.wide, 1
  %crash.2 = insertvalue %Crash %crash.1, i64 %address, 2
  %crash.3 = insertvalue %Crash %crash.2, i64 %pc, 3
  %crash.4 = insertvalue %Crash %crash.3, i64 %sp, 4
  store %Crash %crash.4, ptr @crash
  %is_bad_access = icmp eq i32 %signal, 11
  %is_at_pc = icmp eq i64 %address, %pc
  %is_bad_call = and i1 %is_bad_access, %is_at_pc
  br i1 %is_bad_call, label %from_caller, label %from_here
from_caller:
  call void @unwind_from_caller(ptr %pc.at, ptr %sp.at, ptr %context)
  br label %collected
from_here:
  call void @unwind()
  br label %collected
collected:
  call void @report(i32 %signal)
  ret void
}

; Does what would have happened without us.
define private void @pass_on(i32 %signal, ptr %info, ptr %context) uwtable {
entry:
  %earlier = getelementptr %Action, ptr @irlink.crash.earlier, i32 %signal
  %handler = load ptr, ptr %earlier
  %is_default = icmp eq ptr %handler, null
  br i1 %is_default, label %restore, label %chain
chain:
  store atomic i64 0, ptr @reporter seq_cst, align 8
  call void %handler(i32 %signal, ptr %info, ptr %context)
  ret void
restore:
  call i32 @irlink.system.sigaction(i32 %signal, ptr %earlier, ptr null)
  ; A faulting instruction faults again, and a core file then shows it. A breakpoint does not.
  %code.at = getelementptr i8, ptr %info, i64 8
  %code = load i32, ptr %code.at
  %is_fault = icmp sgt i32 %code, 0
  %is_no_breakpoint = icmp ne i32 %signal, 5
  %will_recur = and i1 %is_fault, %is_no_breakpoint
  br i1 %will_recur, label %done, label %raise
raise:
  call i32 @irlink.system.raise(i32 %signal)
  br label %done
done:
  ret void
}

define void @irlink.crash.on_signal(i32 %signal, ptr %info, ptr %context) uwtable {
entry:
  %is_watched = call i1 @should_report()
  br i1 %is_watched, label %queue, label %pass_on
queue:
  %may_go = call i1 @take_turn()
  br i1 %may_go, label %turn, label %done
turn:
  %has_reported = load i1, ptr @has_reported
  br i1 %has_reported, label %pass_on, label %describe
describe:
  call void @describe(i32 %signal, ptr %info, ptr %context)
  br label %pass_on
pass_on:
  call void @pass_on(i32 %signal, ptr %info, ptr %context)
  br label %done
done:
  ret void
}

; After a trap Python ends the process, and needs locks that a held thread might have. So the other
; threads run on, but one that exits waits for the report, and then long enough to lose the race.
define private void @delay_exit(ptr %trapped) {
entry:
  %self = call i64 @irlink.system.pthread_self()
  %thread = ptrtoint ptr %trapped to i64
  %is_same = icmp eq i64 %self, %thread
  br i1 %is_same, label %done, label %wait
wait:
  call i1 @take_turn()
  call i32 @irlink.system.usleep(i32 5000000)
  br label %done
done:
  ret void
}

; Where a trap ends the process, its stack is printed as that of the signal 0.
define void @irlink.on_trap() uwtable {
entry:
  %dedicated = call i64 @setting(i64 2)
  %is_dedicated = icmp ne i64 %dedicated, 0
  %is_watched = call i1 @should_report()
  %is_wanted = and i1 %is_dedicated, %is_watched
  br i1 %is_wanted, label %queue, label %done
queue:
  %may_go = call i1 @take_turn()
  br i1 %may_go, label %print, label %done
print:
  %self = load ptr, ptr @reporter
  call i32 @irlink.system.__cxa_atexit(ptr @delay_exit, ptr %self, ptr null)
  store %Crash zeroinitializer, ptr @crash
  call void @unwind()
  call void @report(i32 0)
  store atomic i64 0, ptr @reporter seq_cst, align 8
  br label %done
done:
  ret void
}
