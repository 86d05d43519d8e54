; Runs native code so that a trap, `exit` or a C++ exception ends the call and not the process.
; An exception raised in a ctypes callback is swallowed, so this is setjmp and longjmp. Guards nest,
; and each thread has its own.

; Why a call ended early: { kind, code, text }. The kinds are 1 trap, 2 exit, 3 C++ exception,
; and 4 Python exception, which is in `runtime.pending`.
%Stop = type { i64, i64, ptr }
; { where to write the Stop, a jmp_buf }
%Guard = type { ptr, [64 x i64] }
; { the key of each thread's Guard, that of its trap site, the host's pid, the unguarded handler }
%Shared = type { i32, i32, i32, ptr }

@irlink.shared = external global %Shared

declare ptr @irlink.system.pthread_getspecific(i32) nounwind
declare i32 @irlink.system.pthread_setspecific(i32, ptr) nounwind
declare i32 @irlink.system._setjmp(ptr) returns_twice nounwind
declare extern_weak i32 @irlink.system.__gxx_personality_v0(...)
declare extern_weak ptr @irlink.system.__cxa_begin_catch(ptr)
declare extern_weak ptr @irlink.system.__cxa_current_exception_type()
declare extern_weak void @irlink.system.__cxa_end_catch()

; Calls `%function(%argument)`. Returns 0 if that returns, or else fills `%stop` and returns 1.
define i32 @irlink.guard(ptr %function, ptr %argument, ptr %stop) uwtable personality ptr @irlink.system.__gxx_personality_v0 {
entry:
  %guard = alloca %Guard, align 16
  call void @watch_thread()
  store ptr %stop, ptr %guard
  %key = load i32, ptr @irlink.shared
  %outer = call ptr @irlink.system.pthread_getspecific(i32 %key)
  %buffer = getelementptr %Guard, ptr %guard, i32 0, i32 1
  %jumped = call i32 @irlink.system._setjmp(ptr %buffer) returns_twice
  %is_back = icmp ne i32 %jumped, 0
  br i1 %is_back, label %done, label %run
run:
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr %guard)
  invoke void %function(ptr %argument) to label %done unwind label %thrown
thrown:
  %caught = landingpad { ptr, i32 } catch ptr null
  %exception = extractvalue { ptr, i32 } %caught, 0
  call ptr @irlink.system.__cxa_begin_catch(ptr %exception)
  %type = call ptr @irlink.system.__cxa_current_exception_type()
  %with_type = insertvalue %Stop { i64 3, i64 0, ptr null }, ptr %type, 2
  store %Stop %with_type, ptr %stop
  call void @irlink.system.__cxa_end_catch()
  br label %done
done:
  %stopped = phi i32 [ 0, %run ], [ 1, %entry ], [ 1, %thrown ]
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr %outer)
  ret i32 %stopped
}

; See crash.ll. It is null until a program is loaded.
@irlink.thread_watcher = external global ptr

define private void @watch_thread() nounwind {
  %watcher = load ptr, ptr @irlink.thread_watcher
  %is_set = icmp ne ptr %watcher, null
  br i1 %is_set, label %watch, label %done
watch:
  call void %watcher()
  br label %done
done:
  ret void
}
