define i32 @main() {
v0:
  ret i32 0
}
