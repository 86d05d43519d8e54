!any = memref<?x?xf32, strided<[?, ?], offset: ?>>
memref.global "private" constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]>

func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>)
    attributes {llvm.emit_c_interface} {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
func.func @strided_matmul(%a: !any, %b: !any, %c: !any) attributes {llvm.emit_c_interface} {
  linalg.matmul ins(%a, %b : !any, !any) outs(%c : !any)
  return
}
func.func @static_matmul(%a: memref<20x30xf32>, %b: memref<30x40xf32>, %c: memref<20x40xf32>)
    attributes {llvm.emit_c_interface} {
  linalg.matmul ins(%a, %b : memref<20x30xf32>, memref<30x40xf32>) outs(%c : memref<20x40xf32>)
  return
}
func.func @address(%a: !any) -> index {
  %address = memref.extract_aligned_pointer_as_index %a : !any -> index
  return %address : index
}
func.func @every_other(%a: memref<?xi64, strided<[2]>>, %value: i64) {
  linalg.fill ins(%value : i64) outs(%a : memref<?xi64, strided<[2]>>)
  return
}
func.func @item(%a: memref<?xi16>, %i: index, %add: memref<i16>) -> i16 {
  %x = memref.load %a[%i] : memref<?xi16>
  %y = memref.load %add[] : memref<i16>
  %sum = arith.addi %x, %y : i16
  return %sum : i16
}
func.func @copy(%from: memref<?x?xf64>, %to: memref<?x?xf64>) {
  memref.copy %from, %to : memref<?x?xf64> to memref<?x?xf64>
  return
}
func.func @full(%rows: index, %value: f64) -> memref<?x3xf64> attributes {llvm.emit_c_interface} {
  %new = memref.alloc(%rows) {alignment = 64} : memref<?x3xf64>
  linalg.fill ins(%value : f64) outs(%new : memref<?x3xf64>)
  return %new : memref<?x3xf64>
}
func.func @tail_and_table(%a: memref<4xf32>) -> (memref<3xf32, strided<[1], offset: 1>>, memref<2x2xi32>, i32) {
  %tail = memref.subview %a[1] [3] [1] : memref<4xf32> to memref<3xf32, strided<[1], offset: 1>>
  %table = memref.get_global @table : memref<2x2xi32>
  %seven = arith.constant 7 : i32
  return %tail, %table, %seven : memref<3xf32, strided<[1], offset: 1>>, memref<2x2xi32>, i32
}
func.func @aligned(%a: memref<16xf32>) {
  %b = memref.assume_alignment %a, 64 : memref<16xf32>
  %zero = arith.constant 0 : index
  %v = vector.load %b[%zero] {alignment = 64} : memref<16xf32>, vector<16xf32>
  %twice = arith.addf %v, %v : vector<16xf32>
  vector.store %twice, %b[%zero] {alignment = 64} : memref<16xf32>, vector<16xf32>
  return
}
!columns = memref<3x3xf32, strided<[1, 3]>>
func.func @from_columns(%from: !columns, %to: memref<3x3xf32>) {
  linalg.copy ins(%from : !columns) outs(%to : memref<3x3xf32>)
  return
}
func.func @hand_on_columns(%from: !columns, %to: memref<3x3xf32>) {
  call @from_columns(%from, %to) : (!columns, memref<3x3xf32>) -> ()
  return
}
func.func @transpose(%from: memref<3x3xf32>, %to: memref<3x3xf32>) {
  %view = memref.transpose %from (i, j) -> (j, i) : memref<3x3xf32> to !columns
  linalg.copy ins(%view : !columns) outs(%to : memref<3x3xf32>)
  return
}
func.func @add(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.add ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
