; The way from native code into Python and back. See callbacks.py.
; A thread has no guard while it is in Python, so that nothing jumps over the interpreter's frames.

; See guard.ll.
%Guard = type { ptr, [64 x i64] }
; { the thread's guard, what `PyGILState_Ensure` gave }
%Visit = type { ptr, i32 }

@irlink.shared = external global i32 ; its first field is the key of each thread's Guard
@irlink.hold_exception = external global i8 ; the Python function `runtime.leave_pending`
@_Py_NoneStruct = external global i8
@exception_and_owner = private constant [5 x i8] c"(OK)\00"

declare ptr @irlink.system.pthread_getspecific(i32)
declare i32 @irlink.system.pthread_setspecific(i32, ptr)
declare void @irlink.system._longjmp(ptr, i32) noreturn
declare void @irlink.system.pthread_exit(ptr) noreturn
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyGILState_GetThisThreadState()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyLong_FromVoidPtr(ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

define ptr @irlink.address_or_none(ptr %address) {
  %is_null = icmp eq ptr %address, null
  br i1 %is_null, label %none, label %number
none:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
number:
  %object = call ptr @PyLong_FromVoidPtr(ptr %address)
  ret ptr %object
}

define void @irlink.enter_python(ptr %visit) uwtable {
  %key = load i32, ptr @irlink.shared
  %guard = call ptr @irlink.system.pthread_getspecific(i32 %key)
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr null)
  %state = call i32 @PyGILState_Ensure()
  %with_guard = insertvalue %Visit poison, ptr %guard, 0
  %whole = insertvalue %Visit %with_guard, i32 %state, 1
  store %Visit %whole, ptr %visit
  ret void
}

; Gives the thread's guard, which may be null.
define ptr @irlink.exit_python(ptr %visit) uwtable {
  %whole = load %Visit, ptr %visit
  %guard = extractvalue %Visit %whole, 0
  %state = extractvalue %Visit %whole, 1
  call void @PyGILState_Release(i32 %state)
  %key = load i32, ptr @irlink.shared
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr %guard)
  ret ptr %guard
}

; Moves Python's current exception to `runtime.pending`. `%owner` is a program's handle.
define void @irlink.keep_exception(i64 %owner) uwtable {
entry:
  %type.at = alloca ptr
  %value.at = alloca ptr
  %traceback.at = alloca ptr
  br label %fetch
fetch:
  call void @PyErr_Fetch(ptr %type.at, ptr %value.at, ptr %traceback.at)
  call void @PyErr_NormalizeException(ptr %type.at, ptr %value.at, ptr %traceback.at)
  %type = load ptr, ptr %type.at
  %value = load ptr, ptr %value.at
  %traceback = load ptr, ptr %traceback.at
  %is_bare = icmp eq ptr %traceback, null
  %traceback_or_none = select i1 %is_bare, ptr @_Py_NoneStruct, ptr %traceback
  call i32 @PyException_SetTraceback(ptr %value, ptr %traceback_or_none)
  %none = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr @irlink.hold_exception, ptr @exception_and_owner, ptr %value, i64 %owner)
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %value)
  call void @Py_DecRef(ptr %traceback)
  call void @Py_DecRef(ptr %none)
  %was_interrupted = icmp eq ptr %none, null ; then that exception takes this one's place
  br i1 %was_interrupted, label %fetch, label %done
done:
  ret void
}

; Ends the guarded call with a Stop of the kind 4, which says that its exception is pending.
define void @irlink.leave_for_python(ptr %guard) noreturn uwtable {
  %record = load ptr, ptr %guard
  store { i64, i64, ptr } { i64 4, i64 0, ptr null }, ptr %record
  %buffer = getelementptr %Guard, ptr %guard, i32 0, i32 1
  call void @irlink.system._longjmp(ptr %buffer, i32 1)
  unreachable
}

; `%result` is null if the callback raised. Then this returns only in a thread of Python's that
; came by some other way than a guarded call.
define void @irlink.return_from_python(ptr %visit, ptr %result, i64 %owner) uwtable {
  %raised = icmp eq ptr %result, null
  br i1 %raised, label %failed, label %returned
returned:
  call void @Py_DecRef(ptr %result)
  call ptr @irlink.exit_python(ptr %visit)
  ret void
failed:
  call void @irlink.keep_exception(i64 %owner)
  %guard = call ptr @irlink.exit_python(ptr %visit)
  %is_guarded = icmp ne ptr %guard, null
  br i1 %is_guarded, label %leave, label %unguarded
leave:
  call void @irlink.leave_for_python(ptr %guard)
  unreachable
unguarded:
  %thread = call ptr @PyGILState_GetThisThreadState()
  %is_pythons = icmp ne ptr %thread, null
  br i1 %is_pythons, label %stay, label %end_thread
end_thread:
  call void @irlink.system.pthread_exit(ptr null)
  unreachable
stay:
  ret void
}
