; A shot's state is a Pauli operator, its frame, times a noiseless reference state. Pauli gates and
; noise change only the frame, here. The other operations also go on the shot's path, and stim
; works out the reference's results once for each path: see paths.py.
;
; A qubit that is fresh, measured or reset gets a Z in its frame with probability 1/2. That changes
; no state, and makes just those later results random that should be.
;
; Bit n of each word belongs to shot n of those that run side by side, in 1 or 64 lanes.

%Frame = type { i64, i64 }                 ; X, Z
%Words = type { ptr, i64, i64 }            ; a list that grows: the words, their count, the room
; As in paths.py: first child, next sibling, size in bytes, operations, a byte for each result
%Segment = type { ptr, ptr, i64, ptr, ptr }
; As in engine.py: chances left before the next error, 1 / log(1 - p), the Paulis to draw from, p
%Noise = type { i64, double, i64, double }
; As in channels.py: key, parameters, qubits, first Pauli, Paulis for each parameter
%Channel = type { i64, i64, i64, i64, i64 }

@irlink.qir.stim.lanes = dso_local global i64 1
@irlink.qir.stim.random_state = dso_local global i64 0
@irlink.qir.stim.noise = dso_local global [4 x %Noise] zeroinitializer ; gate1, gate2, measure, reset
@irlink.qir.stim.channels = dso_local global ptr null       ; ends with one of no parameters
@irlink.qir.stim.root = dso_local global ptr null
@irlink.qir.stim.has_read = dso_local global i64 0          ; whether any shot has seen a result
@irlink.qir.stim.results = dso_local global %Words zeroinitializer  ; of this shot, by ticket
; While there are several lanes, results for records come here, and the adapter gets a stand-in.
@irlink.qir.stim.recorded = dso_local global %Words zeroinitializer
@irlink.qir.stim.stand_in = dso_local global i64 0

@qubit_count = internal global i64 0
@frames = internal global [16384 x %Frame] zeroinitializer
@segment = internal global ptr null        ; the last whose reference results are known
@settled = internal global i64 0           ; the results up to its end. Later ones are only flips
@operations = internal global [16384 x i32] zeroinitializer ; those since its end
@operation_count = internal global i64 0

@not_clifford = private constant [89 x i8] c"the gate {gate} is not Clifford as it is called here, so the runtime 'stim' can't run it\00"
@no_memory = private constant [49 x i8] c"there is no memory for a shot's {number} results\00"
@not_probabilities = private constant [81 x i8] c"the probabilities of a noise channel must be at least 0, and add up to at most 1\00"

declare void @irlink.qir.fail(ptr, i64) noreturn
; These two are Python's. An exception in them ends the shot.
declare i64 @irlink.stim.extend_path(i64, i64, i64)
declare void @irlink.stim.refuse_channel(i64, i64, i64)
declare i32 @bcmp(ptr, ptr, i64) nounwind
declare ptr @realloc(ptr, i64) nounwind

define private void @make_room(ptr %words) cold noinline {
  %old = load %Words, ptr %words
  %data = extractvalue %Words %old, 0
  %count = extractvalue %Words %old, 1
  %twice = shl i64 %count, 1
  %room = add i64 %twice, 256
  %bytes = shl i64 %room, 3
  %moved = call ptr @realloc(ptr %data, i64 %bytes)
  %has_failed = icmp eq ptr %moved, null
  br i1 %has_failed, label %refuse, label %done
refuse:
  call void @irlink.qir.fail(ptr @no_memory, i64 %count)
  unreachable
done:
  %with_data = insertvalue %Words %old, ptr %moved, 0
  %new = insertvalue %Words %with_data, i64 %room, 2
  store %Words %new, ptr %words
  ret void
}

; Gives the index of the new word.
define private i64 @push(ptr %words, i64 %word) {
  %count.at = getelementptr %Words, ptr %words, i64 0, i32 1
  %room.at = getelementptr %Words, ptr %words, i64 0, i32 2
  %count = load i64, ptr %count.at
  %room = load i64, ptr %room.at
  %fits = icmp ult i64 %count, %room
  br i1 %fits, label %put, label %grow
grow:
  call void @make_room(ptr %words)
  br label %put
put:
  %data = load ptr, ptr %words
  %place = getelementptr i64, ptr %data, i64 %count
  store i64 %word, ptr %place
  %more = add i64 %count, 1
  store i64 %more, ptr %count.at
  ret i64 %count
}

; SplitMix64.
define private i64 @random_bits() {
  %old = load i64, ptr @irlink.qir.stim.random_state
  %state = add i64 %old, u0x9e3779b97f4a7c15
  store i64 %state, ptr @irlink.qir.stim.random_state
  %a.high = lshr i64 %state, 30
  %a.mixed = xor i64 %state, %a.high
  %a = mul i64 %a.mixed, u0xbf58476d1ce4e5b9
  %b.high = lshr i64 %a, 27
  %b.mixed = xor i64 %a, %b.high
  %b = mul i64 %b.mixed, u0x94d049bb133111eb
  %high = lshr i64 %b, 31
  %bits = xor i64 %b, %high
  ret i64 %bits
}

; Uniform in (0, 1).
define private double @random_real() {
  %bits = call i64 @random_bits()
  %top = lshr i64 %bits, 11
  %odd = or i64 %top, 1
  %whole = sitofp i64 %odd to double
  %real = fmul double %whole, 0x3CA0000000000000 ; 2^-53
  ret double %real
}

; Frames

define void @irlink.qir.begin() {
  store i64 0, ptr @qubit_count
  store i64 0, ptr @operation_count
  store i64 0, ptr @settled
  store i64 0, ptr getelementptr (%Words, ptr @irlink.qir.stim.results, i64 0, i32 1)
  %root = load ptr, ptr @irlink.qir.stim.root
  store ptr %root, ptr @segment
  ret void
}

define void @irlink.qir.end() {
  ret void
}

define private void @clear(ptr %frame) {
  %z = call i64 @random_bits()
  %cleared = insertvalue %Frame zeroinitializer, i64 %z, 1
  store %Frame %cleared, ptr %frame
  ret void
}

define void @irlink.qir.grow(i64 %count) noinline {
entry:
  %first = load i64, ptr @qubit_count
  br label %test
test:
  %qubit = phi i64 [ %first, %entry ], [ %next, %add ]
  %is_new = icmp ult i64 %qubit, %count
  br i1 %is_new, label %add, label %done
add:
  %frame = call ptr @frame_of(i64 %qubit)
  call void @clear(ptr %frame)
  %next = add i64 %qubit, 1
  br label %test
done:
  store i64 %qubit, ptr @qubit_count
  ret void
}

define private ptr @frame_of(i64 %qubit) {
  %frame = getelementptr %Frame, ptr @frames, i64 %qubit
  ret ptr %frame
}

define private ptr @z_of(ptr %frame) {
  %z = getelementptr %Frame, ptr %frame, i64 0, i32 1
  ret ptr %z
}

define private void @flip(ptr %word, i64 %shots) {
  %old = load i64, ptr %word
  %new = xor i64 %old, %shots
  store i64 %new, ptr %word
  ret void
}

define private void @flip_by(ptr %word, ptr %other) {
  %shots = load i64, ptr %other
  call void @flip(ptr %word, i64 %shots)
  ret void
}

; The low two bits of `%pauli` are 0 for I, 1 for X, 2 for Y and 3 for Z.
define private void @apply_pauli(i64 %pauli, i64 %qubit, i64 %shots) {
  %frame = call ptr @frame_of(i64 %qubit)
  %high = lshr i64 %pauli, 1
  %differ = xor i64 %pauli, %high
  %has_x = trunc i64 %differ to i1
  %has_z = trunc i64 %high to i1
  %x_shots = select i1 %has_x, i64 %shots, i64 0
  %z_shots = select i1 %has_z, i64 %shots, i64 0
  %z = call ptr @z_of(ptr %frame)
  call void @flip(ptr %frame, i64 %x_shots)
  call void @flip(ptr %z, i64 %z_shots)
  ret void
}

; Paths

; The operations are numbered in paths.py.
define private void @append(i64 %operation, i64 %first, i64 %second) {
  %first.field = shl i64 %first, 4
  %second.field = shl i64 %second, 18
  %qubits = or i64 %first.field, %second.field
  %wide = or i64 %qubits, %operation
  %word = trunc i64 %wide to i32
  %count = load i64, ptr @operation_count
  %place = getelementptr i32, ptr @operations, i64 %count
  store i32 %word, ptr %place
  %more = add i64 %count, 1
  store i64 %more, ptr @operation_count
  %is_room = icmp ult i64 %more, 16384
  br i1 %is_room, label %done, label %full, !prof !0
full:
  call void @end_segment()
  br label %done
done:
  ret void
}

; The segment that has the new operations and follows `%last`.
define private ptr @next_segment(ptr %last) {
entry:
  %count = load i64, ptr @operation_count
  %bytes = shl i64 %count, 2
  br label %search
search:
  %link = phi ptr [ %last, %entry ], [ %sibling, %compare_size ], [ %sibling, %compare ]
  %child = load ptr, ptr %link
  %is_end = icmp eq ptr %child, null
  br i1 %is_end, label %ask, label %compare_size
compare_size:
  %sibling = getelementptr %Segment, ptr %child, i64 0, i32 1
  %known = load %Segment, ptr %child
  %size = extractvalue %Segment %known, 2
  %is_as_long = icmp eq i64 %size, %bytes
  br i1 %is_as_long, label %compare, label %search
compare:
  %operations = extractvalue %Segment %known, 3
  %difference = call i32 @bcmp(ptr %operations, ptr @operations, i64 %bytes)
  %is_same = icmp eq i32 %difference, 0
  br i1 %is_same, label %found, label %search
found:
  ret ptr %child
ask:
  %last.address = ptrtoint ptr %last to i64
  %address = call i64 @irlink.stim.extend_path(i64 %last.address, i64 ptrtoint (ptr @operations to i64), i64 %bytes)
  %new = inttoptr i64 %address to ptr
  ret ptr %new
}

define private void @end_segment() noinline {
entry:
  %last = load ptr, ptr @segment
  %segment = call ptr @next_segment(ptr %last)
  store ptr %segment, ptr @segment
  %reference.at = getelementptr %Segment, ptr %segment, i64 0, i32 4
  %reference = load ptr, ptr %reference.at
  %results = load %Words, ptr @irlink.qir.stim.results
  %words = extractvalue %Words %results, 0
  %count = extractvalue %Words %results, 1
  %first = load i64, ptr @settled
  store i64 %count, ptr @settled
  store i64 0, ptr @operation_count
  br label %test
test:
  %ticket = phi i64 [ %first, %entry ], [ %next, %settle ]
  %is_done = icmp eq i64 %ticket, %count
  br i1 %is_done, label %done, label %settle
settle:
  %index = sub i64 %ticket, %first
  %byte.at = getelementptr i8, ptr %reference, i64 %index
  %byte = load i8, ptr %byte.at
  %bit = zext i8 %byte to i64
  %in_all_shots = sub i64 0, %bit
  %result = getelementptr i64, ptr %words, i64 %ticket
  call void @flip(ptr %result, i64 %in_all_shots)
  %next = add i64 %ticket, 1
  br label %test
done:
  ret void
}

; Results

define i64 @irlink.qir.measure(i64 %qubit) {
  %x = call ptr @frame_of(i64 %qubit)
  %z = call ptr @z_of(ptr %x)
  %flips = load i64, ptr %x
  %coins = call i64 @random_bits()
  store i64 %coins, ptr %z
  %ticket = call i64 @push(ptr @irlink.qir.stim.results, i64 %flips)
  call void @append(i64 4, i64 %qubit, i64 0)
  ret i64 %ticket
}

define private i64 @outcomes(i64 %ticket) {
  %settled = load i64, ptr @settled
  %is_known = icmp ult i64 %ticket, %settled
  br i1 %is_known, label %known, label %unknown
unknown:
  call void @end_segment()
  br label %known
known:
  %words = load ptr, ptr @irlink.qir.stim.results
  %place = getelementptr i64, ptr %words, i64 %ticket
  %outcomes = load i64, ptr %place
  ret i64 %outcomes
}

define i1 @irlink.qir.read(i64 %ticket) {
  store i64 1, ptr @irlink.qir.stim.has_read
  %outcomes = call i64 @outcomes(i64 %ticket)
  %outcome = trunc i64 %outcomes to i1
  ret i1 %outcome
}

define i1 @irlink.qir.recorded(i64 %ticket) {
  %outcomes = call i64 @outcomes(i64 %ticket)
  %lanes = load i64, ptr @irlink.qir.stim.lanes
  %is_alone = icmp eq i64 %lanes, 1
  br i1 %is_alone, label %alone, label %side_by_side
alone:
  %outcome = trunc i64 %outcomes to i1
  ret i1 %outcome
side_by_side:
  call i64 @push(ptr @irlink.qir.stim.recorded, i64 %outcomes)
  %stand_in = load i64, ptr @irlink.qir.stim.stand_in
  %bit = trunc i64 %stand_in to i1
  ret i1 %bit
}

; Gates, without noise

define void @irlink.qir.x(i64 %qubit) {
  call void @apply_pauli(i64 1, i64 %qubit, i64 -1)
  ret void
}

define void @irlink.qir.y(i64 %qubit) {
  call void @apply_pauli(i64 2, i64 %qubit, i64 -1)
  ret void
}

define void @irlink.qir.z(i64 %qubit) {
  call void @apply_pauli(i64 3, i64 %qubit, i64 -1)
  ret void
}

define void @irlink.qir.h(i64 %qubit) {
  %x.at = call ptr @frame_of(i64 %qubit)
  %z.at = call ptr @z_of(ptr %x.at)
  %x = load i64, ptr %x.at
  %z = load i64, ptr %z.at
  store i64 %z, ptr %x.at
  store i64 %x, ptr %z.at
  call void @append(i64 0, i64 %qubit, i64 0)
  ret void
}

define void @irlink.qir.s(i64 %qubit) {
  %x = call ptr @frame_of(i64 %qubit)
  %z = call ptr @z_of(ptr %x)
  call void @flip_by(ptr %z, ptr %x)
  call void @append(i64 1, i64 %qubit, i64 0)
  ret void
}

define void @irlink.qir.sdg(i64 %qubit) {
  call void @irlink.qir.z(i64 %qubit)
  call void @irlink.qir.s(i64 %qubit)
  ret void
}

define void @irlink.qir.cx(i64 %control, i64 %target) {
  %control.x = call ptr @frame_of(i64 %control)
  %target.x = call ptr @frame_of(i64 %target)
  %control.z = call ptr @z_of(ptr %control.x)
  %target.z = call ptr @z_of(ptr %target.x)
  call void @flip_by(ptr %target.x, ptr %control.x)
  call void @flip_by(ptr %control.z, ptr %target.z)
  call void @append(i64 2, i64 %control, i64 %target)
  ret void
}

define void @irlink.qir.cz(i64 %first, i64 %second) {
  %first.x = call ptr @frame_of(i64 %first)
  %second.x = call ptr @frame_of(i64 %second)
  %first.z = call ptr @z_of(ptr %first.x)
  %second.z = call ptr @z_of(ptr %second.x)
  call void @flip_by(ptr %first.z, ptr %second.x)
  call void @flip_by(ptr %second.z, ptr %first.x)
  call void @append(i64 3, i64 %first, i64 %second)
  ret void
}

; An angle as 0 to 3 quarter turns, or -1 if it is not within 1e-6 of a whole number of them. That
; lets in a `float`'s pi, and no probability moves by more than 1e-12.
define private i64 @quarter_turns(double %angle) {
  %turns = fdiv double %angle, 0x3FF921FB54442D18 ; pi / 2
  %nearest = call double @llvm.round.f64(double %turns)
  %error = fsub double %turns, %nearest
  %distance = call double @llvm.fabs.f64(double %error)
  %is_whole = fcmp olt double %distance, 1.0e-6
  %size = call double @llvm.fabs.f64(double %turns)
  %is_precise = fcmp olt double %size, 1.0e9
  %is_clifford = and i1 %is_whole, %is_precise
  %whole = fptosi double %nearest to i64
  %quarters = and i64 %whole, 3
  %result = select i1 %is_clifford, i64 %quarters, i64 -1
  ret i64 %result
}

; A rotation about the axis of `%pauli`. A half turn is that Pauli, so it stays off the path.
define private void @rotate(i64 %pauli, double %angle, i64 %qubit) noinline {
  %quarters = call i64 @quarter_turns(double %angle)
  %is_clifford = icmp sge i64 %quarters, 0
  br i1 %is_clifford, label %half, label %refuse
refuse:
  call void @irlink.qir.fail(ptr @not_clifford, i64 0)
  unreachable
half:
  %has_half = icmp uge i64 %quarters, 2
  %shots = sext i1 %has_half to i64
  call void @apply_pauli(i64 %pauli, i64 %qubit, i64 %shots)
  %has_quarter = trunc i64 %quarters to i1
  %axis = select i1 %has_quarter, i64 %pauli, i64 0
  switch i64 %axis, label %done [ i64 1, label %about_x  i64 2, label %about_y  i64 3, label %about_z ]
about_x:
  call void @irlink.qir.h(i64 %qubit)
  call void @irlink.qir.s(i64 %qubit)
  call void @irlink.qir.h(i64 %qubit)
  br label %done
about_y:
  call void @irlink.qir.z(i64 %qubit)
  call void @irlink.qir.h(i64 %qubit)
  br label %done
about_z:
  call void @irlink.qir.s(i64 %qubit)
  br label %done
done:
  ret void
}

define void @irlink.qir.rx(double %angle, i64 %qubit) {
  call void @rotate(i64 1, double %angle, i64 %qubit)
  ret void
}

define void @irlink.qir.ry(double %angle, i64 %qubit) {
  call void @rotate(i64 2, double %angle, i64 %qubit)
  ret void
}

define void @irlink.qir.rz(double %angle, i64 %qubit) {
  call void @rotate(i64 3, double %angle, i64 %qubit)
  ret void
}

; rz(phi) ry(theta) rz(lambda). If theta is a multiple of pi the outer two merge, and then only
; their sum or their difference has to be Clifford.
define void @irlink.qir.u3(double %theta, double %phi, double %lambda, i64 %qubit) {
  %quarters = call i64 @quarter_turns(double %theta)
  switch i64 %quarters, label %apart [ i64 0, label %merged  i64 2, label %merged ]
merged:
  %is_flipped = icmp eq i64 %quarters, 2
  %sum = fadd double %phi, %lambda
  %difference = fsub double %phi, %lambda
  %angle = select i1 %is_flipped, double %difference, double %sum
  call void @irlink.qir.ry(double %theta, i64 %qubit)
  call void @irlink.qir.rz(double %angle, i64 %qubit)
  ret void
apart:
  call void @irlink.qir.rz(double %lambda, i64 %qubit)
  call void @irlink.qir.ry(double %theta, i64 %qubit)
  call void @irlink.qir.rz(double %phi, i64 %qubit)
  ret void
}

define void @irlink.qir.phasedx(double %theta, double %phi, i64 %qubit) {
  %after = fsub double %phi, 0x3FF921FB54442D18
  %before = fneg double %after
  call void @irlink.qir.u3(double %theta, double %after, double %before, i64 %qubit)
  ret void
}

; On two qubits only CZ is Clifford, and on more only the identity.
define void @irlink.qir.phase(double %angle, ptr %qubits, i64 %count) noinline {
  %quarters = call i64 @quarter_turns(double %angle)
  %is_identity = icmp eq i64 %quarters, 0
  %affected = select i1 %is_identity, i64 0, i64 %count
  switch i64 %affected, label %refuse [ i64 0, label %done  i64 1, label %one  i64 2, label %two ]
one:
  %qubit = load i64, ptr %qubits
  call void @irlink.qir.rz(double %angle, i64 %qubit)
  br label %done
two:
  %is_cz = icmp eq i64 %quarters, 2
  br i1 %is_cz, label %cz, label %refuse
cz:
  %pair = load [2 x i64], ptr %qubits
  %first = extractvalue [2 x i64] %pair, 0
  %second = extractvalue [2 x i64] %pair, 1
  call void @irlink.qir.cz(i64 %first, i64 %second)
  br label %done
refuse:
  call void @irlink.qir.fail(ptr @not_clifford, i64 0)
  unreachable
done:
  ret void
}

define void @irlink.qir.reset(i64 %qubit) {
  %frame = call ptr @frame_of(i64 %qubit)
  call void @clear(ptr %frame)
  call void @append(i64 5, i64 %qubit, i64 0)
  ret void
}

; Noise

; How many chances pass before the next error. `%scale` is 1 / log(1 - p).
define private i64 @draw_gap(double %scale) {
  %uniform = call double @random_real()
  %log = call double @llvm.log.f64(double %uniform)
  %real = fmul double %log, %scale
  %gap = call i64 @llvm.fptosi.sat.i64.f64(double %real)
  %bounded = call i64 @llvm.smin.i64(i64 %gap, i64 u0x4000000000000000)
  ret i64 %bounded
}

; Applies one of the `%count` Paulis from `%lowest` on, in one shot. Of a Pauli's two digits in
; base 4, the high one is for `%first`.
define private void @apply_any(i64 %lowest, i64 %count, i64 %first, i64 %second, i64 %lane) {
  %bits = call i64 @random_bits()
  %choice = urem i64 %bits, %count
  %pauli = add i64 %lowest, %choice
  %high = lshr i64 %pauli, 2
  %shot = shl i64 1, %lane
  call void @apply_pauli(i64 %high, i64 %first, i64 %shot)
  call void @apply_pauli(i64 %pauli, i64 %second, i64 %shot)
  ret void
}

define private void @apply_errors(ptr %noise, i64 %first, i64 %second) noinline {
entry:
  %lanes = load i64, ptr @irlink.qir.stim.lanes
  %settings = load %Noise, ptr %noise
  %start = extractvalue %Noise %settings, 0
  %scale = extractvalue %Noise %settings, 1
  %paulis = extractvalue %Noise %settings, 2
  br label %strike
strike:
  %lane = phi i64 [ %start, %entry ], [ %next, %strike ]
  call void @apply_any(i64 1, i64 %paulis, i64 %first, i64 %second, i64 %lane)
  %gap = call i64 @draw_gap(double %scale)
  %after = add i64 %lane, 1
  %next = add i64 %after, %gap
  %is_here = icmp slt i64 %next, %lanes
  br i1 %is_here, label %strike, label %done
done:
  %left = sub i64 %next, %lanes
  store i64 %left, ptr %noise
  ret void
}

; Each shot is one chance of an error. Counting down to the next costs no random number.
define private void @risk(i64 %kind, i64 %first, i64 %second) {
  %noise = getelementptr %Noise, ptr @irlink.qir.stim.noise, i64 %kind
  %before = load i64, ptr %noise
  %lanes = load i64, ptr @irlink.qir.stim.lanes
  %left = sub i64 %before, %lanes
  %is_spared = icmp sge i64 %left, 0
  br i1 %is_spared, label %spared, label %struck, !prof !0
spared:
  store i64 %left, ptr %noise
  ret void
struck:
  call void @apply_errors(ptr %noise, i64 %first, i64 %second)
  ret void
}

define void @irlink.qir.depolarize1(double %p, i64 %qubit) {
  call void @risk(i64 0, i64 %qubit, i64 %qubit)
  ret void
}

define void @irlink.qir.depolarize2(double %p, i64 %first, i64 %second) {
  call void @risk(i64 1, i64 %first, i64 %second)
  ret void
}

define void @irlink.qir.x_error(double %p, i64 %qubit) {
  %of_measure = load double, ptr getelementptr (%Noise, ptr @irlink.qir.stim.noise, i64 2, i32 3)
  %is_measure = fcmp oeq double %p, %of_measure
  %kind = select i1 %is_measure, i64 2, i64 3
  call void @risk(i64 %kind, i64 %qubit, i64 %qubit)
  ret void
}

define private %Channel @find_channel(i64 %key, i64 %parameters, i64 %qubits) {
entry:
  %channels = load ptr, ptr @irlink.qir.stim.channels
  br label %search
search:
  %place = phi ptr [ %channels, %entry ], [ %next, %compare ]
  %channel = load %Channel, ptr %place
  %its_key = extractvalue %Channel %channel, 0
  %its_parameters = extractvalue %Channel %channel, 1
  %its_qubits = extractvalue %Channel %channel, 2
  %is_end = icmp eq i64 %its_parameters, 0
  br i1 %is_end, label %refuse, label %compare
compare:
  %next = getelementptr %Channel, ptr %place, i64 1
  %is_it = icmp eq i64 %its_key, %key
  br i1 %is_it, label %check, label %search
check:
  %has_parameters = icmp eq i64 %its_parameters, %parameters
  %has_qubits = icmp eq i64 %its_qubits, %qubits
  %fits = and i1 %has_parameters, %has_qubits
  br i1 %fits, label %found, label %refuse
refuse:
  call void @irlink.stim.refuse_channel(i64 %key, i64 %parameters, i64 %qubits)
  unreachable
found:
  ret %Channel %channel
}

; The sum of one or more probabilities. It may pass 1 by a rounding error.
define private double @total_of(ptr %probabilities, i64 %count) {
entry:
  br label %add
add:
  %index = phi i64 [ 0, %entry ], [ %next, %test ]
  %before = phi double [ 0.0, %entry ], [ %total, %test ]
  %place = getelementptr double, ptr %probabilities, i64 %index
  %probability = load double, ptr %place
  %total = fadd double %before, %probability
  %is_negative = fcmp ult double %probability, 0.0
  %is_too_much = fcmp ugt double %total, 1.000001
  %is_bad = or i1 %is_negative, %is_too_much
  br i1 %is_bad, label %refuse, label %test
refuse:
  call void @irlink.qir.fail(ptr @not_probabilities, i64 0)
  unreachable
test:
  %next = add i64 %index, 1
  %is_done = icmp eq i64 %next, %count
  br i1 %is_done, label %done, label %add
done:
  ret double %total
}

; One of CUDA-Q's channels, on the qubits whose numbers are at `%qubits`.
define void @irlink.qir.channel(i64 %key, ptr %probabilities, i64 %count, ptr %qubits, i64 %qubit_count) {
entry:
  %channel = call %Channel @find_channel(i64 %key, i64 %count, i64 %qubit_count)
  %lowest = extractvalue %Channel %channel, 3
  %paulis = extractvalue %Channel %channel, 4
  %total = call double @total_of(ptr %probabilities, i64 %count)
  %first = load i64, ptr %qubits
  %last_index = sub i64 %qubit_count, 1
  %second.at = getelementptr i64, ptr %qubits, i64 %last_index
  %second = load i64, ptr %second.at
  %lanes = load i64, ptr @irlink.qir.stim.lanes
  br label %shot
shot:
  %lane = phi i64 [ 0, %entry ], [ %next_lane, %shot_done ]
  %uniform = call double @random_real()
  %is_struck = fcmp olt double %uniform, %total
  br i1 %is_struck, label %choose, label %shot_done
choose:
  %index = phi i64 [ 0, %shot ], [ %next_index, %choose ]
  %before = phi double [ 0.0, %shot ], [ %sum, %choose ]
  %place = getelementptr double, ptr %probabilities, i64 %index
  %probability = load double, ptr %place
  %sum = fadd double %before, %probability
  %next_index = add i64 %index, 1
  %is_chosen = fcmp olt double %uniform, %sum
  br i1 %is_chosen, label %strike, label %choose
strike:
  %from = add i64 %lowest, %index
  call void @apply_any(i64 %from, i64 %paulis, i64 %first, i64 %second, i64 %lane)
  br label %shot_done
shot_done:
  %next_lane = add i64 %lane, 1
  %is_done = icmp eq i64 %next_lane, %lanes
  br i1 %is_done, label %done, label %shot
done:
  ret void
}

!0 = !{!"branch_weights", i32 1000, i32 1}
