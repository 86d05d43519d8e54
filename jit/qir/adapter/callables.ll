; QIR 0.1's `%Tuple` and `%Callable`. Each is the data of an array of bytes, and lives as long.

; { its body, adjoint, controlled and controlled adjoint; its captures; is adjoint; times controlled }
%Callable = type { ptr, ptr, i64, i64 }

@no_variant = private constant [64 x i8] c"a callable lacks the adjoint or controlled form that was called\00"

define internal ptr @create_tuple(i64 %bytes) {
  %array = call ptr @create_array(i32 1, i64 %bytes)
  %tuple = call ptr @array_data(ptr %array)
  ret ptr %tuple
}

define internal ptr @copy_tuple(ptr %tuple, i1 %is_forced) {
  %is_null = icmp eq ptr %tuple, null
  br i1 %is_null, label %null, label %duplicate
null:
  ret ptr null
duplicate:
  %array = getelementptr %Array, ptr %tuple, i64 -1
  %copied = call ptr @copy_array(ptr %array, i1 true)
  %copy = call ptr @array_data(ptr %copied)
  ret ptr %copy
}

; `%counters` would count the references to its captures.
define internal ptr @create_callable(ptr %variants, ptr %counters, ptr %captures) {
  %callable = call ptr @create_tuple(i64 32)
  store ptr %variants, ptr %callable
  %captures.at = getelementptr %Callable, ptr %callable, i64 0, i32 1
  store ptr %captures, ptr %captures.at
  ret ptr %callable
}

define internal void @make_adjoint(ptr %callable) {
  %place = getelementptr %Callable, ptr %callable, i64 0, i32 2
  %old = load i64, ptr %place
  %new = xor i64 %old, 1
  store i64 %new, ptr %place
  ret void
}

define internal void @make_controlled(ptr %callable) {
  %place = getelementptr %Callable, ptr %callable, i64 0, i32 3
  %old = load i64, ptr %place
  %new = add i64 %old, 1
  store i64 %new, ptr %place
  ret void
}

; Each control wraps the arguments as { controls, the tuple so far }. The function takes one layer.
define internal ptr @merge_controls(ptr %arguments, i64 %layers) {
  %has_more = icmp sgt i64 %layers, 1
  br i1 %has_more, label %merge, label %done
merge:
  %outer = load { ptr, ptr }, ptr %arguments
  %outer_controls = extractvalue { ptr, ptr } %outer, 0
  %inner = extractvalue { ptr, ptr } %outer, 1
  %inner_controls = load ptr, ptr %inner
  %controls = call ptr @join_arrays(ptr %outer_controls, ptr %inner_controls)
  %merged = call ptr @copy_tuple(ptr %inner, i1 true)
  store ptr %controls, ptr %merged
  %fewer = sub i64 %layers, 1
  %rest = call ptr @merge_controls(ptr %merged, i64 %fewer)
  ret ptr %rest
done:
  ret ptr %arguments
}

define internal void @call_callable(ptr %callable, ptr %arguments, ptr %result) {
  %fields = load %Callable, ptr %callable
  %variants = extractvalue %Callable %fields, 0
  %captures = extractvalue %Callable %fields, 1
  %is_adjoint = extractvalue %Callable %fields, 2
  %layers = extractvalue %Callable %fields, 3
  %is_controlled = icmp ne i64 %layers, 0
  %first = select i1 %is_controlled, i64 2, i64 0
  %index = add i64 %first, %is_adjoint
  %variant.at = getelementptr ptr, ptr %variants, i64 %index
  %variant = load ptr, ptr %variant.at
  %exists = icmp ne ptr %variant, null
  call void @require(i1 %exists, ptr @no_variant, i64 0)
  %merged = call ptr @merge_controls(ptr %arguments, i64 %layers)
  call void %variant(ptr %captures, ptr %merged, ptr %result)
  ret void
}
