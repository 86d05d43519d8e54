; Runs a range of a grid's tiles, numbered with x fastest, on some threads of which the caller is one.
; Each thread starts with a chunk of its own, so that all that were asked for take part, and then
; claims further chunks from a shared counter. The first tile to stop early stops the rest.
; A kernel may write to its arguments, so each tile gets a fresh copy of them.

; { entry point, bindings, the number of pairs of them (from 1), %Words, tiles in x, in y }
%Plan = type { ptr, ptr, i64, ptr, i64, i64 }
; { push constants, workgroup count, workgroup size }
%Words = type { [32 x i32], [4 x i32], [4 x i32] }
; { plan, the end of the range, tiles in a chunk, the first unclaimed tile, has stopped, why }
%Run = type { ptr, i64, i64, i64, i32, [3 x i64] }
; { run, its first tile, its pthread_t or 0 }
%Worker = type { ptr, i64, i64 }

@irlink.system.stdout = external global ptr
declare i32 @irlink.system.fflush(ptr)
declare i32 @irlink.system.pthread_create(ptr, ptr, ptr, ptr)
declare i32 @irlink.guard(ptr, ptr, ptr)
declare void @irlink.report_stop(ptr)
; See interrupts.ll.
declare void @irlink.watch_interrupts()
declare void @irlink.join(i64, ptr)

define private void @run_tiles(ptr %worker) uwtable {
entry:
  %id = alloca [4 x i32], align 16
  %constants = alloca %Words, align 32
  %count = getelementptr %Words, ptr %constants, i32 0, i32 1
  %size = getelementptr %Words, ptr %constants, i32 0, i32 2
  %own = load %Worker, ptr %worker
  %run = extractvalue %Worker %own, 0
  %own.first = extractvalue %Worker %own, 1
  %settings = load { ptr, i64, i64 }, ptr %run
  %plan.at = extractvalue { ptr, i64, i64 } %settings, 0
  %end = extractvalue { ptr, i64, i64 } %settings, 1
  %chunk = extractvalue { ptr, i64, i64 } %settings, 2
  %unclaimed.at = getelementptr %Run, ptr %run, i32 0, i32 3
  %stopped.at = getelementptr %Run, ptr %run, i32 0, i32 4
  %plan = load %Plan, ptr %plan.at
  %kernel = extractvalue %Plan %plan, 0
  %given.bindings = extractvalue %Plan %plan, 1
  %pairs = extractvalue %Plan %plan, 2
  %given.words = extractvalue %Plan %plan, 3
  %width = extractvalue %Plan %plan, 4
  %height = extractvalue %Plan %plan, 5
  %bindings = alloca <2 x i64>, i64 %pairs, align 16
  br label %start_chunk
start_chunk:
  %first = phi i64 [ %own.first, %entry ], [ %claimed, %claim ]
  %full = add i64 %first, %chunk
  %limit = call i64 @llvm.umin.i64(i64 %full, i64 %end)
  %first.x = urem i64 %first, %width
  %first.row = udiv i64 %first, %width
  %first.y = urem i64 %first.row, %height
  %first.z = udiv i64 %first.row, %height
  br label %check
check:
  %tile = phi i64 [ %first, %start_chunk ], [ %next, %call ]
  %x = phi i64 [ %first.x, %start_chunk ], [ %next.x, %call ]
  %y = phi i64 [ %first.y, %start_chunk ], [ %next.y, %call ]
  %z = phi i64 [ %first.z, %start_chunk ], [ %next.z, %call ]
  %stopped = load atomic i32, ptr %stopped.at monotonic, align 4
  %may_go_on = icmp eq i32 %stopped, 0
  br i1 %may_go_on, label %copy_pair, label %done
copy_pair:
  %pair = phi i64 [ 0, %check ], [ %next.pair, %copy_pair ]
  %from = getelementptr <2 x i64>, ptr %given.bindings, i64 %pair
  %to = getelementptr <2 x i64>, ptr %bindings, i64 %pair
  %both = load <2 x i64>, ptr %from, align 8
  store <2 x i64> %both, ptr %to
  %next.pair = add i64 %pair, 1
  %has_more_pairs = icmp ult i64 %next.pair, %pairs
  br i1 %has_more_pairs, label %copy_pair, label %call
call:
  %words = load <40 x i32>, ptr %given.words, align 4
  store <40 x i32> %words, ptr %constants, align 32
  %x.narrow = trunc i64 %x to i32
  %y.narrow = trunc i64 %y to i32
  %z.narrow = trunc i64 %z to i32
  %id.x = insertvalue [3 x i32] poison, i32 %x.narrow, 0
  %id.xy = insertvalue [3 x i32] %id.x, i32 %y.narrow, 1
  %id.xyz = insertvalue [3 x i32] %id.xy, i32 %z.narrow, 2
  store [3 x i32] %id.xyz, ptr %id
  call void %kernel(ptr %bindings, ptr %constants, ptr %id, ptr %count, ptr %size)
  %next = add i64 %tile, 1
  %right = add i64 %x, 1
  %ends_row = icmp eq i64 %right, %width
  %next.x = select i1 %ends_row, i64 0, i64 %right
  %carry.y = zext i1 %ends_row to i64
  %below = add i64 %y, %carry.y
  %ends_plane = icmp eq i64 %below, %height
  %next.y = select i1 %ends_plane, i64 0, i64 %below
  %carry.z = zext i1 %ends_plane to i64
  %next.z = add i64 %z, %carry.z
  %chunk_has_more = icmp ult i64 %next, %limit
  br i1 %chunk_has_more, label %check, label %claim
claim:
  %claimed = atomicrmw add ptr %unclaimed.at, i64 %chunk monotonic
  %grid_has_more = icmp ult i64 %claimed, %end
  br i1 %grid_has_more, label %start_chunk, label %done
done:
  ret void
}

define private ptr @work(ptr %worker) uwtable {
entry:
  %stop = alloca [3 x i64]
  %status = call i32 @irlink.guard(ptr @run_tiles, ptr %worker, ptr %stop)
  %returned = icmp eq i32 %status, 0
  br i1 %returned, label %done, label %stopped
stopped:
  %run = load ptr, ptr %worker
  %stopped.at = getelementptr %Run, ptr %run, i32 0, i32 4
  %earlier = atomicrmw umax ptr %stopped.at, i32 1 monotonic
  %is_first = icmp eq i32 %earlier, 0
  br i1 %is_first, label %record, label %done
record:
  %why = load [3 x i64], ptr %stop
  %why.at = getelementptr %Run, ptr %run, i32 0, i32 5
  store [3 x i64] %why, ptr %why.at
  br label %done
done:
  ret ptr null
}

; `%request` is { plan, first tile, end, tiles in a chunk, threads }, with a chunk for each thread.
define void @irlink.dispatch(ptr %request) uwtable {
entry:
  %run = alloca %Run
  %asked = load { ptr, i64, i64, i64, i64 }, ptr %request, align 1
  %plan = extractvalue { ptr, i64, i64, i64, i64 } %asked, 0
  %first = extractvalue { ptr, i64, i64, i64, i64 } %asked, 1
  %end = extractvalue { ptr, i64, i64, i64, i64 } %asked, 2
  %chunk = extractvalue { ptr, i64, i64, i64, i64 } %asked, 3
  %threads = extractvalue { ptr, i64, i64, i64, i64 } %asked, 4
  %handed_out = mul i64 %threads, %chunk
  %unclaimed = add i64 %first, %handed_out
  %blank = insertvalue %Run zeroinitializer, i64 4, 5, 0 ; why, if only an interrupt stops it
  %with_plan = insertvalue %Run %blank, ptr %plan, 0
  %with_end = insertvalue %Run %with_plan, i64 %end, 1
  %with_chunk = insertvalue %Run %with_end, i64 %chunk, 2
  %whole = insertvalue %Run %with_chunk, i64 %unclaimed, 3
  store %Run %whole, ptr %run
  %stopped.at = getelementptr %Run, ptr %run, i32 0, i32 4
  call void @irlink.watch_interrupts()
  %workers = alloca %Worker, i64 %threads
  br label %prepare
prepare:
  %left = phi i64 [ %threads, %entry ], [ %index, %spawn ], [ %index, %stand_in ]
  %index = sub i64 %left, 1
  %worker = getelementptr %Worker, ptr %workers, i64 %index
  %skipped = mul i64 %index, %chunk
  %own.first = add i64 %first, %skipped
  %with_run = insertvalue %Worker zeroinitializer, ptr %run, 0
  %own = insertvalue %Worker %with_run, i64 %own.first, 1
  store %Worker %own, ptr %worker
  %is_caller = icmp eq i64 %index, 0
  br i1 %is_caller, label %take_part, label %spawn
spawn:
  %thread.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %failure = call i32 @irlink.system.pthread_create(ptr %thread.at, ptr null, ptr @work, ptr %worker)
  %has_started = icmp eq i32 %failure, 0
  br i1 %has_started, label %prepare, label %stand_in
stand_in: ; the system has no thread to spare
  store i64 0, ptr %thread.at
  call ptr @work(ptr %worker)
  br label %prepare
take_part:
  call ptr @work(ptr %worker)
  br label %next_to_join
next_to_join:
  %joined = phi i64 [ 0, %take_part ], [ %other, %look ], [ %other, %join ]
  %other = add i64 %joined, 1
  %has_other = icmp ult i64 %other, %threads
  br i1 %has_other, label %look, label %finish
look:
  %other.at = getelementptr %Worker, ptr %workers, i64 %other, i32 2
  %thread = load i64, ptr %other.at
  %is_running = icmp ne i64 %thread, 0
  br i1 %is_running, label %join, label %next_to_join
join:
  call void @irlink.join(i64 %thread, ptr %stopped.at)
  br label %next_to_join
finish:
  %stdout = load ptr, ptr @irlink.system.stdout
  call i32 @irlink.system.fflush(ptr %stdout)
  %stopped = load i32, ptr %stopped.at
  %all_returned = icmp eq i32 %stopped, 0
  br i1 %all_returned, label %done, label %report
report:
  %why.at = getelementptr %Run, ptr %run, i32 0, i32 5
  call void @irlink.report_stop(ptr %why.at)
  br label %done
done:
  ret void
}
