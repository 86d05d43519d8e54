%Qubit = type opaque
%node = type { i32, [2 x %node*] }

declare void @h(%Qubit*)

define void ()* @walk(%node* %node, <2 x %node*> %nodes, void ()* %then) {
entry:
  %slot = alloca %Qubit*
  store %Qubit* inttoptr (i64 1 to %Qubit*), %Qubit** %slot
  %qubit = load %Qubit*, %Qubit** %slot
  call void @h(%Qubit* %qubit)
  %child = getelementptr %node, %node* %node, i64 0, i32 1, i64 1
  %children = getelementptr %node, <2 x %node*> %nodes, i64 0, <2 x i32> <i32 1, i32 1>
  %far = addrspacecast %node** %child to i8 addrspace(1)*
  call void %then()
  ret void ()* %then
}
