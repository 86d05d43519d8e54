; Every opcode, with the optional parts that a reader could trip over.
%pair = type { i32, ptr }
%0 = type { i8 }
%size = type i64

@g = global [4 x i32] zeroinitializer
@table = constant ptr blockaddress(@control, %far)

declare i32 @personality(...)
declare i32 @variadic(ptr, ...)
declare fastcc zeroext i8 @narrow(ptr byval(%pair) align 8, i8 signext)
declare void @plain()

define %size @arithmetic(i32 %pair, i32, <2 x double> %v, double %"a b") {
  %2 = add nuw nsw i32 %pair, %0
  sub i32 %2, -1
  %4 = mul i32 %3, %pair
  %5 = udiv exact i32 %4, 2
  %6 = sdiv i32 %5, u0x10
  %7 = urem i32 %6, %6
  %8 = srem i32 %7, ptrtoint (ptr @g to i32)
  %9 = shl i32 %8, 1
  %10 = lshr i32 %9, 1
  %11 = ashr i32 %10, 1
  %12 = and i32 %11, 1
  %13 = or disjoint i32 %12, 2
  %14 = xor i32 %13, %"pair"
  %a = fadd fast <2 x double> %v, <double 1.0, double 0x7FF0000000000000>
  %b = fsub double %"a b", 1.5e+00
  %c = fmul nnan ninf double %b, %b
  %d = fdiv double %c, %b, !fpmath !0
  %e = frem double %d, %b
  %f = fneg nsz double %e
  %lanes = fcmp fast true <2 x double> %a, splat (double 2.0)
  %less = icmp samesign ult i32 %14, 3
  %chosen = select nnan <2 x i1> %lanes, <2 x double> %a, <2 x double> %v
  %frozen = freeze i1 %less
  %t = trunc nuw i32 %14 to i8
  %z = zext nneg i8 %t to %size
  %s = sext i8 %t to i16
  %ft = fptrunc double %f to float
  %fe = fpext float %ft to fp128
  %fu = fptoui float %ft to i32
  %fs = fptosi float %ft to i32
  %uf = uitofp i32 %fu to half
  %sf = sitofp i32 %fs to bfloat
  %ip = inttoptr %size %z to ptr
  %pi = ptrtoint ptr %ip to i64
  %pa = ptrtoaddr ptr %ip to i64
  %bc = bitcast <2 x double> %chosen to <4 x i32>
  %as = addrspacecast ptr %ip to ptr addrspace(3)
  %lane = extractelement <4 x i32> %bc, i64 %pi
  %filled = insertelement <4 x i32> %bc, i32 %lane, i32 0
  %mixed = shufflevector <4 x i32> %bc, <4 x i32> %filled, <3 x i32> <i32 0, i32 poison, i32 5>
  %made = insertvalue { %pair, [2 x i8] } poison, i32 %lane, 0, 0
  %part = extractvalue { %pair, [2 x i8] } %made, 0
  ret %size %z
}

define void @memory(ptr %p, i64 %n, <2 x i64> %steps) {
  %one = alloca %0
  %many = alloca inalloca [2 x %pair], i64 %n, align 16, addrspace(5)
  %x = load atomic volatile i32, ptr %p syncscope("single, thread") acquire, align 4
  store volatile %pair { i32 1, ptr getelementptr inbounds ([4 x i32], ptr @g, i64 0, i64 1) }, ptr %p
  store atomic i32 %x, ptr %p ; %n is no use here
        seq_cst, align 4, !nontemporal !1
  %q = getelementptr inbounds nuw %pair, ptr %p, i64 %n, i32 1
  %qs = getelementptr %pair, ptr addrspace(5) %many, <2 x i64> %steps, i32 1
  fence syncscope("singlethread") seq_cst
  %swapped = cmpxchg weak volatile ptr %q, ptr null, ptr %one acq_rel monotonic, align 8
  %old = atomicrmw volatile fadd ptr %p, float 1.0 monotonic
  %arg = va_arg ptr %p, %pair
  store ptr blockaddress(@control, %far), ptr %p
  ret void
}

define i32 @control(i32 %x, ptr %target) personality ptr @personality {
entry:
  %byte = tail call fastcc zeroext i8 @narrow(ptr byval(%pair) align 8 %target, i8 signext 1) nounwind
  call i32 (ptr, ...) @variadic(ptr @plain, i32 %x) [ "deopt"(i32 %x, ptr %target), "other"() ]
  call addrspace(0) void %target()
  switch i32 %0, label %far [
    i32 0, label %near
    i32 1, label %near
  ]
near:
  %from = phi [2 x i32] [ [i32 1, i32 2], %entry ], [ [i32 1, i32 2], %entry ], [ %from, %near ]
  indirectbr ptr %target, [label %far, label %near]
far:
  %got = invoke i32 (ptr, ...) @variadic(ptr %target) to label %back unwind label %pad
back:
  %out = callbr i32 asm "; %x", "=r,r,!i"(i32 %got) to label %done [label %never]
pad:
  %caught = landingpad { ptr, i32 } cleanup catch ptr @g filter [1 x ptr] [ptr @g]
  resume { ptr, i32 } %caught
never:
  unreachable
done:
  br i1 true, label %1, label %never
  ret i32 %out
}

define void @funclets() personality ptr @personality {
  invoke void @plain() to label %done unwind label %dispatch
dispatch:
  %switch = catchswitch within none [label %handler] unwind label %clean
handler:
  %catch = catchpad within %switch [[1 x i8] c"%", ptr @g, i32 0]
  call void @plain() [ "funclet"(token %catch) ]
  catchret from %catch to label %done
clean:
  %cleanup = cleanuppad within none []
  cleanupret from %cleanup unwind to caller
done:
  ret void
}

!0 = !{float 2.5}
!1 = !{i32 1}
