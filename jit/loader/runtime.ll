; What a C library's static parts, and a quantum runtime, would give a native program.
; Each program has its own copy. The inputs' definitions, and `symbols=`, beat the weak ones.
; `irlink.system.f` is the system's `f`, even if the program has one of its own.

; See guard.ll.
%Stop = type { i64, i64, ptr }
%Guard = type { ptr, [64 x i64] }
%Shared = type { i32, i32, i32, ptr }

@irlink.shared = external global %Shared
@irlink.__dso_handle = weak global ptr @irlink.__dso_handle
; Set once the system may use this program's memory later, as a thread does when it ends.
@irlink.is_pinned = global i8 0
; The same for each pthread key, for as long as it has a destructor that the program gave it.
@irlink.key_pins = global [1024 x i8] zeroinitializer

@not_on_host = private constant [100 x i8] c"a device pointer is not a host address, and no library defines '__nvqpp__device_extract_device_ptr'\00"

declare i32 @irlink.system.__cxa_atexit(ptr, ptr, ptr)
declare i32 @irlink.system.__cxa_at_quick_exit(ptr, ptr)
declare i32 @irlink.system.__cxa_thread_atexit_impl(ptr, ptr, ptr)
declare i32 @irlink.system.__register_atfork(ptr, ptr, ptr, ptr)
declare i32 @irlink.system.pthread_key_create(ptr, ptr)
declare i32 @irlink.system.pthread_key_delete(i32)
declare i32 @irlink.system.setvbuf(ptr, ptr, i32, i64)
declare void @irlink.system.setbuffer(ptr, ptr, i64)
declare ptr @irlink.system.malloc(i64)
declare void @irlink.system.free(ptr)
declare ptr @irlink.system.dlsym(ptr, ptr)
declare ptr @irlink.system.pthread_getspecific(i32)
declare i32 @irlink.system.pthread_setspecific(i32, ptr)
declare i32 @irlink.system.getpid()
declare void @irlink.system._longjmp(ptr, i32) noreturn
declare void @irlink.system.pthread_exit(ptr) noreturn
declare void @irlink.system.exit(i32) noreturn
; See thread_storage.ll. It is null in a program that has no thread-locals.
declare extern_weak ptr @irlink.thread_storage(ptr, ptr)

define weak i32 @irlink.atexit(ptr %handler) {
  %status = call i32 @irlink.system.__cxa_atexit(ptr %handler, ptr null, ptr @irlink.__dso_handle)
  ret i32 %status
}

; glibc's own ties the handler to no library, so it would be called after the code is unloaded.
define weak i32 @on_exit(ptr %handler, ptr %argument) {
  %pair = call ptr @irlink.system.malloc(i64 16)
  %failed = icmp eq ptr %pair, null
  br i1 %failed, label %fail, label %register
fail:
  ret i32 -1
register:
  store ptr %handler, ptr %pair
  %argument.at = getelementptr ptr, ptr %pair, i64 1
  store ptr %argument, ptr %argument.at
  %status = call i32 @irlink.system.__cxa_atexit(ptr @run_on_exit, ptr %pair, ptr @irlink.__dso_handle)
  ret i32 %status
}

; glibc gives each `__cxa_atexit` handler the exit status as a second argument.
define private void @run_on_exit(ptr %pair, i32 %status) uwtable {
  %handler = load ptr, ptr %pair
  %argument.at = getelementptr ptr, ptr %pair, i64 1
  %argument = load ptr, ptr %argument.at
  call void @irlink.system.free(ptr %pair)
  call void %handler(i32 %status, ptr %argument)
  ret void
}

define weak i32 @at_quick_exit(ptr %handler) {
  %status = call i32 @irlink.system.__cxa_at_quick_exit(ptr %handler, ptr @irlink.__dso_handle)
  ret i32 %status
}

define weak i32 @pthread_atfork(ptr %before, ptr %in_parent, ptr %in_child) {
  %status = call i32 @irlink.system.__register_atfork(ptr %before, ptr %in_parent, ptr %in_child, ptr @irlink.__dso_handle)
  ret i32 %status
}

define weak i32 @__cxa_thread_atexit(ptr %destructor, ptr %object, ptr %handle) {
  store i8 1, ptr @irlink.is_pinned
  %status = call i32 @irlink.system.__cxa_thread_atexit_impl(ptr %destructor, ptr %object, ptr %handle)
  ret i32 %status
}

@__cxa_thread_atexit_impl = weak alias i32 (ptr, ptr, ptr), ptr @__cxa_thread_atexit

define private void @pin_for(ptr %buffer) {
  %is_given = icmp ne ptr %buffer, null
  %byte = zext i1 %is_given to i8
  atomicrmw or ptr @irlink.is_pinned, i8 %byte monotonic
  ret void
}

define weak i32 @setvbuf(ptr %stream, ptr %buffer, i32 %mode, i64 %size) {
  call void @pin_for(ptr %buffer)
  %status = call i32 @irlink.system.setvbuf(ptr %stream, ptr %buffer, i32 %mode, i64 %size)
  ret i32 %status
}

define weak void @setbuffer(ptr %stream, ptr %buffer, i64 %size) {
  call void @pin_for(ptr %buffer)
  call void @irlink.system.setbuffer(ptr %stream, ptr %buffer, i64 %size)
  ret void
}

define weak void @setbuf(ptr %stream, ptr %buffer) {
  call void @pin_for(ptr %buffer)
  call void @irlink.system.setbuffer(ptr %stream, ptr %buffer, i64 8192) ; BUFSIZ
  ret void
}

define private void @pin_key(i32 %key, i1 %is_pinned) {
  %index = urem i32 %key, 1024
  %pin = getelementptr i8, ptr @irlink.key_pins, i32 %index
  %byte = zext i1 %is_pinned to i8
  store i8 %byte, ptr %pin
  ret void
}

define private i32 @create_key(ptr %key.at, ptr %destructor) {
  %status = call i32 @irlink.system.pthread_key_create(ptr %key.at, ptr %destructor)
  %is_created = icmp eq i32 %status, 0
  br i1 %is_created, label %pin, label %done
pin:
  %key = load i32, ptr %key.at
  %has_destructor = icmp ne ptr %destructor, null
  call void @pin_key(i32 %key, i1 %has_destructor)
  br label %done
done:
  ret i32 %status
}

define private i32 @delete_key(i32 %key) {
  call void @pin_key(i32 %key, i1 false)
  %status = call i32 @irlink.system.pthread_key_delete(i32 %key)
  ret i32 %status
}

define weak i32 @pthread_key_create(ptr %key.at, ptr %destructor) {
  %status = call i32 @create_key(ptr %key.at, ptr %destructor)
  ret i32 %status
}

define weak i32 @pthread_key_delete(i32 %key) {
  %status = call i32 @delete_key(i32 %key)
  ret i32 %status
}

define weak void @tss_delete(i32 %key) {
  call i32 @delete_key(i32 %key)
  ret void
}

define weak i32 @tss_create(ptr %key.at, ptr %destructor) {
  %status = call i32 @create_key(ptr %key.at, ptr %destructor)
  %failed = icmp ne i32 %status, 0
  %result = select i1 %failed, i32 2, i32 0 ; thrd_error, thrd_success
  ret i32 %result
}

; `%slot` holds the address of a control block { size, alignment, number, template } or, for
; a library's own thread-local, of { 0, library, name }. It holds null for a missing weak one.
define ptr @irlink.thread_local_address(ptr %slot) {
  %control = load ptr, ptr %slot
  %is_missing = icmp eq ptr %control, null
  br i1 %is_missing, label %missing, label %present
missing:
  ret ptr null
present:
  %size = load i64, ptr %control
  %is_foreign = icmp eq i64 %size, 0
  br i1 %is_foreign, label %foreign, label %ours
ours:
  %emulated = tail call ptr @irlink.thread_storage(ptr %control, ptr @irlink.__dso_handle)
  ret ptr %emulated
foreign:
  %library.at = getelementptr ptr, ptr %control, i64 1
  %name.at = getelementptr ptr, ptr %control, i64 2
  %library = load ptr, ptr %library.at
  %name = load ptr, ptr %name.at
  %found = call ptr @irlink.system.dlsym(ptr %library, ptr %name)
  ret ptr %found
}

define private i32 @site_key() {
  %key = load i32, ptr getelementptr (%Shared, ptr @irlink.shared, i32 0, i32 1)
  ret i32 %key
}

define void @__irlink_trap_site(ptr %site) {
  %key = call i32 @site_key()
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr %site)
  ret void
}

; Jumps back to this thread's guard. Returns if there is none, or the program has forked.
define private void @leave(%Stop %stop) {
  %key = load i32, ptr @irlink.shared
  %guard = call ptr @irlink.system.pthread_getspecific(i32 %key)
  %is_guarded = icmp ne ptr %guard, null
  %host = load i32, ptr getelementptr (%Shared, ptr @irlink.shared, i32 0, i32 2)
  %process = call i32 @irlink.system.getpid()
  %is_host = icmp eq i32 %process, %host
  %can_leave = and i1 %is_guarded, %is_host
  br i1 %can_leave, label %jump, label %stay
jump:
  %record = load ptr, ptr %guard
  store %Stop %stop, ptr %record
  %buffer = getelementptr %Guard, ptr %guard, i32 0, i32 1
  call void @irlink.system._longjmp(ptr %buffer, i32 1)
  unreachable
stay:
  ret void
}

define weak void @__quantum__qis__trap(i64 %code) uwtable {
  %key = call i32 @site_key()
  %site = call ptr @irlink.system.pthread_getspecific(i32 %key)
  call void @__irlink_trap_site(ptr null)
  call void @irlink.on_trap()
  %with_code = insertvalue %Stop { i64 1, i64 0, ptr null }, i64 %code, 1
  %stop = insertvalue %Stop %with_code, ptr %site, 2
  call void @leave(%Stop %stop)
  %unguarded = load ptr, ptr getelementptr (%Shared, ptr @irlink.shared, i32 0, i32 3)
  call void %unguarded(ptr @irlink.__dso_handle, i64 %code, ptr %site)
  call void @irlink.system.pthread_exit(ptr null)
  unreachable
}

define weak void @exit(i32 %status) uwtable {
  %code = sext i32 %status to i64
  %stop = insertvalue %Stop { i64 2, i64 0, ptr null }, i64 %code, 1
  call void @leave(%Stop %stop)
  call void @irlink.system.exit(i32 %status)
  unreachable
}

; CUDA-Q's device pointer is { handle, size, device }. On the device -1 the handle is an address.
define weak ptr @__nvqpp__device_extract_device_ptr(ptr %pointer) uwtable {
  %device.at = getelementptr i64, ptr %pointer, i64 2
  %device = load i64, ptr %device.at
  %is_host = icmp eq i64 %device, -1
  br i1 %is_host, label %host, label %elsewhere
host:
  %address = load ptr, ptr %pointer
  ret ptr %address
elsewhere:
  call void @__irlink_trap_site(ptr @not_on_host)
  call void @__quantum__qis__trap(i64 2)
  ret ptr null
}

; ---- Threads get a stack on which crash.ll can report that their own has overflowed.

declare i32 @irlink.create_thread(ptr, ptr, ptr, ptr)
declare void @irlink.on_trap()

define weak i32 @pthread_create(ptr %thread, ptr %attributes, ptr %function, ptr %argument) {
  %status = tail call i32 @irlink.create_thread(ptr %thread, ptr %attributes, ptr %function, ptr %argument)
  ret i32 %status
}

; ---- The dynamic loader knows nothing of the program. See exports.py.

; { the handle of the program's symbols, that of its libraries, what `dlopen(NULL)` gives,
;   a function to call instead of dlopen or null }
@irlink.scopes = global [4 x ptr] zeroinitializer

declare ptr @irlink.system.dlopen(ptr, i32)
declare ptr @irlink.system.dlvsym(ptr, ptr, ptr)

define weak ptr @dlopen(ptr %path, i32 %mode) uwtable {
  %opener = load ptr, ptr getelementptr (ptr, ptr @irlink.scopes, i64 3)
  %has_opener = icmp ne ptr %opener, null
  %has_path = icmp ne ptr %path, null
  %is_ours = and i1 %has_opener, %has_path
  %function = select i1 %is_ours, ptr %opener, ptr @irlink.system.dlopen
  %handle = call ptr %function(ptr %path, i32 %mode)
  ret ptr %handle
}

; RTLD_NEXT means the program's libraries.
define private ptr @explicit(ptr %handle) {
  %libraries = load ptr, ptr getelementptr (ptr, ptr @irlink.scopes, i64 1)
  %is_next = icmp eq ptr %handle, inttoptr (i64 -1 to ptr)
  %scope = select i1 %is_next, ptr %libraries, ptr %handle
  ret ptr %scope
}

define weak ptr @dlvsym(ptr %handle, ptr %name, ptr %version) uwtable {
  %scope = call ptr @explicit(ptr %handle)
  %found = call ptr @irlink.system.dlvsym(ptr %scope, ptr %name, ptr %version)
  ret ptr %found
}

define weak ptr @dlsym(ptr %handle, ptr %name) uwtable {
entry:
  %main = load ptr, ptr getelementptr (ptr, ptr @irlink.scopes, i64 2)
  %is_default = icmp eq ptr %handle, null
  %is_main = icmp eq ptr %handle, %main
  %is_everywhere = or i1 %is_default, %is_main
  br i1 %is_everywhere, label %program, label %one
one:
  %scope = call ptr @explicit(ptr %handle)
  %in_one = call ptr @irlink.system.dlsym(ptr %scope, ptr %name)
  ret ptr %in_one
program:
  %own = load ptr, ptr @irlink.scopes
  %in_program = call ptr @irlink.system.dlsym(ptr %own, ptr %name)
  %is_not_own = icmp eq ptr %in_program, null
  br i1 %is_not_own, label %process, label %done
process:
  %in_process = call ptr @irlink.system.dlsym(ptr null, ptr %name)
  %is_not_global = icmp eq ptr %in_process, null
  br i1 %is_not_global, label %libraries, label %done
libraries:
  %next = load ptr, ptr getelementptr (ptr, ptr @irlink.scopes, i64 1)
  %in_libraries = call ptr @irlink.system.dlsym(ptr %next, ptr %name)
  br label %done
done:
  %found = phi ptr [ %in_program, %program ], [ %in_process, %process ], [ %in_libraries, %libraries ]
  ret ptr %found
}
