ops_sources = files(
  'matrix.c',
  'record.c',
  'gemm/reference.c',
  # The operations.
  'blocksparse.c',
  'elementwise.c',
  'k_cross_mm.c',
  'matmul.c',
  'softmax.c',
  'softmax_reference.c',
  'taylor.c',
)
