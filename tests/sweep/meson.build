sweep_library = static_library(
  'sweep',
  # The cases.
  'against_clblast.c',
  'blocksparse.c',
  'elementwise.c',
  'far_offsets.c',
  'k_cross_mm.c',
  'matmul.c',
  'refusals.c',
  'tuned.c',
  # What runs and judges them.
  'call.c',
  'clblast.c',
  'context.c',
  'definitions.c',
  'family.c',
  'numbers.c',
  'operands.c',
  'product.c',
  'reference.c',
  'sweep.c',
  'tensor.c',
  'values.c',
  dependencies: portile_private_dep,
)
sweep_dep = declare_dependency(link_with: sweep_library, dependencies: portile_private_dep)
