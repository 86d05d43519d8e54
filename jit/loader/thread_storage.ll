; Each thread's copies of the thread-locals of all programs. It is loaded once, and stays.
;
; A pthread key holds the thread's table. libgcc's emutls frees its table in that key's destructor,
; before a program's own key destructors have read it. Here the destructor only puts the table on a
; list, with a robust mutex that the thread holds. The kernel marks the mutex when the thread is
; gone, and the next thread to start or end frees the table.

; { size, alignment, its slot's number or 0 until the first use, the initial value or null }
%Control = type { i64, i64, i64, ptr }
; { the copy, the handle of the program that it is for }
%Slot = type { ptr, ptr }
; { the slots, their count, whether it is on the list, the next on the list, a pthread_mutex_t }
%Table = type { ptr, i64, i1, ptr, [8 x i64] }

@key = private global i32 0
@last_number = private global i64 0
@ending = private global ptr null

declare i32 @irlink.system.pthread_key_create(ptr, ptr)
declare ptr @irlink.system.pthread_getspecific(i32)
declare i32 @irlink.system.pthread_setspecific(i32, ptr)
declare i32 @irlink.system.pthread_mutexattr_init(ptr)
declare i32 @irlink.system.pthread_mutexattr_settype(ptr, i32)
declare i32 @irlink.system.pthread_mutexattr_setrobust(ptr, i32)
declare i32 @irlink.system.pthread_mutex_init(ptr, ptr)
declare i32 @irlink.system.pthread_mutex_trylock(ptr)
declare i32 @irlink.system.pthread_mutex_unlock(ptr)
declare ptr @irlink.system.calloc(i64, i64)
declare ptr @irlink.system.memalign(i64, i64)
declare ptr @irlink.system.memcpy(ptr, ptr, i64)
declare ptr @irlink.system.memset(ptr, i32, i64)
declare void @irlink.system.free(ptr)
declare void @irlink.system.abort() noreturn

; Call this once. It returns 0 or an error number.
define i32 @irlink.thread_storage.start() {
  %status = call i32 @irlink.system.pthread_key_create(ptr @key, ptr @thread_ends)
  ret i32 %status
}

; The address of this thread's copy.
define ptr @irlink.thread_storage(ptr %control, ptr %program) {
  %table = call ptr @current()
  %has_table = icmp ne ptr %table, null
  br i1 %has_table, label %bounds, label %first_use
bounds:
  %number.at = getelementptr %Control, ptr %control, i32 0, i32 2
  %number = load atomic i64, ptr %number.at monotonic, align 8
  %count.at = getelementptr %Table, ptr %table, i32 0, i32 1
  %count = load i64, ptr %count.at
  %has_slot = icmp ult i64 %number, %count
  br i1 %has_slot, label %read, label %first_use
read:
  %slots = load ptr, ptr %table
  %slot = getelementptr %Slot, ptr %slots, i64 %number
  %copy = load ptr, ptr %slot
  %has_copy = icmp ne ptr %copy, null
  br i1 %has_copy, label %done, label %first_use
done:
  ret ptr %copy
first_use:
  %new = tail call ptr @first_use(ptr %control, ptr %program)
  ret ptr %new
}

; Frees this thread's copies for a program that is being unloaded.
define void @irlink.thread_storage.release(ptr %program) {
  %table = call ptr @current()
  %has_table = icmp ne ptr %table, null
  br i1 %has_table, label %free, label %done
free:
  call void @free_copies(ptr %table, ptr %program)
  br label %done
done:
  ret void
}

define private ptr @current() {
  %key = load i32, ptr @key
  %table = call ptr @irlink.system.pthread_getspecific(i32 %key)
  ret ptr %table
}

define private void @make_current(ptr %table) {
  %key = load i32, ptr @key
  call i32 @irlink.system.pthread_setspecific(i32 %key, ptr %table)
  ret void
}

define private ptr @or_abort(ptr %memory) {
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %abort, label %done
abort:
  call void @irlink.system.abort()
  unreachable
done:
  ret ptr %memory
}

define private ptr @zeroed(i64 %count, i64 %size) {
  %memory = call ptr @irlink.system.calloc(i64 %count, i64 %size)
  %checked = call ptr @or_abort(ptr %memory)
  ret ptr %checked
}

define private ptr @first_use(ptr %control, ptr %program) {
  %table = call ptr @own_table()
  %number = call i64 @number_of(ptr %control)
  %slot = call ptr @slot_in(ptr %table, i64 %number)
  %old = load ptr, ptr %slot
  %is_new = icmp eq ptr %old, null
  br i1 %is_new, label %allocate, label %done
allocate:
  %fields = load %Control, ptr %control
  %size = extractvalue %Control %fields, 0
  %alignment = extractvalue %Control %fields, 1
  %template = extractvalue %Control %fields, 3
  %memory = call ptr @irlink.system.memalign(i64 %alignment, i64 %size)
  %copy = call ptr @or_abort(ptr %memory)
  store ptr %copy, ptr %slot
  %program.at = getelementptr %Slot, ptr %slot, i32 0, i32 1
  store ptr %program, ptr %program.at
  %is_zero = icmp eq ptr %template, null
  br i1 %is_zero, label %clear, label %fill
clear:
  call ptr @irlink.system.memset(ptr %copy, i32 0, i64 %size)
  ret ptr %copy
fill:
  call ptr @irlink.system.memcpy(ptr %copy, ptr %template, i64 %size)
  ret ptr %copy
done:
  ret ptr %old
}

; The last thread runs the `atexit` handlers after glibc has cleared its keys, so it may have a
; table that only the list knows of.
define private ptr @own_table() {
  %current = call ptr @current()
  %is_known = icmp ne ptr %current, null
  br i1 %is_known, label %known, label %search
known:
  ret ptr %current
search:
  %listed = call ptr @sweep()
  %is_listed = icmp ne ptr %listed, null
  br i1 %is_listed, label %done, label %create
create:
  %new = call ptr @zeroed(i64 1, i64 ptrtoint (ptr getelementptr (%Table, ptr null, i32 1) to i64))
  br label %done
done:
  %table = phi ptr [ %listed, %search ], [ %new, %create ]
  call void @make_current(ptr %table)
  ret ptr %table
}

define private i64 @number_of(ptr %control) {
  %number.at = getelementptr %Control, ptr %control, i32 0, i32 2
  %number = load atomic i64, ptr %number.at monotonic, align 8
  %has_number = icmp ne i64 %number, 0
  br i1 %has_number, label %done, label %draw
done:
  ret i64 %number
draw:
  %last = atomicrmw add ptr @last_number, i64 1 monotonic
  %ours = add i64 %last, 1
  %race = cmpxchg ptr %number.at, i64 0, i64 %ours monotonic monotonic
  %theirs = extractvalue { i64, i1 } %race, 0
  %won = extractvalue { i64, i1 } %race, 1
  %drawn = select i1 %won, i64 %ours, i64 %theirs
  ret i64 %drawn
}

define private ptr @slot_in(ptr %table, i64 %number) {
  %count.at = getelementptr %Table, ptr %table, i32 0, i32 1
  %count = load i64, ptr %count.at
  %fits = icmp ult i64 %number, %count
  br i1 %fits, label %done, label %grow
grow:
  %room = shl i64 %number, 1
  %new = call ptr @zeroed(i64 %room, i64 16)
  %old = load ptr, ptr %table
  %bytes = mul i64 %count, 16
  call ptr @irlink.system.memcpy(ptr %new, ptr %old, i64 %bytes)
  store ptr %new, ptr %table
  store i64 %room, ptr %count.at
  call void @irlink.system.free(ptr %old)
  br label %done
done:
  %slots = load ptr, ptr %table
  %slot = getelementptr %Slot, ptr %slots, i64 %number
  ret ptr %slot
}

; Those of one program, or of all if that is null.
define private void @free_copies(ptr %table, ptr %program) {
entry:
  %slots = load ptr, ptr %table
  %count.at = getelementptr %Table, ptr %table, i32 0, i32 1
  %count = load i64, ptr %count.at
  %is_for_all = icmp eq ptr %program, null
  br label %loop
loop:
  %number = phi i64 [ 0, %entry ], [ %next, %look ], [ %next, %free ]
  %has_more = icmp ult i64 %number, %count
  br i1 %has_more, label %look, label %done
look:
  %next = add i64 %number, 1
  %slot = getelementptr %Slot, ptr %slots, i64 %number
  %fields = load %Slot, ptr %slot
  %owner = extractvalue %Slot %fields, 1
  %is_owner = icmp eq ptr %owner, %program
  %is_chosen = or i1 %is_owner, %is_for_all
  br i1 %is_chosen, label %free, label %loop
free:
  %copy = extractvalue %Slot %fields, 0
  call void @irlink.system.free(ptr %copy)
  store %Slot zeroinitializer, ptr %slot
  br label %loop
done:
  ret void
}

; glibc clears the key before each round of destructors, so this sets it again.
define private void @thread_ends(ptr %table) {
  %attributes = alloca i64
  call void @make_current(ptr %table)
  %is_listed.at = getelementptr %Table, ptr %table, i32 0, i32 2
  %is_listed = load i1, ptr %is_listed.at
  br i1 %is_listed, label %done, label %list
list:
  store i1 true, ptr %is_listed.at
  call ptr @sweep()
  %mutex = getelementptr %Table, ptr %table, i32 0, i32 4
  call i32 @irlink.system.pthread_mutexattr_init(ptr %attributes)
  call i32 @irlink.system.pthread_mutexattr_settype(ptr %attributes, i32 2) ; ERRORCHECK
  call i32 @irlink.system.pthread_mutexattr_setrobust(ptr %attributes, i32 1)
  call i32 @irlink.system.pthread_mutex_init(ptr %mutex, ptr %attributes)
  call i32 @irlink.system.pthread_mutex_trylock(ptr %mutex)
  call void @push(ptr %table)
  br label %done
done:
  ret void
}

; The list has no lock, which a fork could leave held.
define private void @push(ptr %table) {
  %next.at = getelementptr %Table, ptr %table, i32 0, i32 3
  br label %try
try:
  %head = load atomic ptr, ptr @ending monotonic, align 8
  store ptr %head, ptr %next.at
  %race = cmpxchg ptr @ending, ptr %head, ptr %table release monotonic
  %won = extractvalue { ptr, i1 } %race, 1
  br i1 %won, label %done, label %try
done:
  ret void
}

; Frees the tables of the threads that are gone. Returns this thread's, if it is on the list.
define private ptr @sweep() {
entry:
  %head = atomicrmw xchg ptr @ending, ptr null acquire
  br label %loop
loop:
  %table = phi ptr [ %head, %entry ], [ %next, %free ], [ %next, %keep ]
  %own = phi ptr [ null, %entry ], [ %own, %free ], [ %found, %keep ]
  %has_more = icmp ne ptr %table, null
  br i1 %has_more, label %look, label %done
look:
  %next.at = getelementptr %Table, ptr %table, i32 0, i32 3
  %next = load ptr, ptr %next.at
  %mutex = getelementptr %Table, ptr %table, i32 0, i32 4
  %status = call i32 @irlink.system.pthread_mutex_trylock(ptr %mutex)
  %is_gone = icmp eq i32 %status, 130 ; EOWNERDEAD
  br i1 %is_gone, label %free, label %keep
free:
  call i32 @irlink.system.pthread_mutex_unlock(ptr %mutex)
  call void @free_copies(ptr %table, ptr null)
  %slots = load ptr, ptr %table
  call void @irlink.system.free(ptr %slots)
  call void @irlink.system.free(ptr %table)
  br label %loop
keep:
  %is_own = icmp eq i32 %status, 35 ; EDEADLK
  %found = select i1 %is_own, ptr %table, ptr %own
  call void @push(ptr %table)
  br label %loop
done:
  ret ptr %own
}
