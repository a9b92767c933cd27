sweep_library = static_library(
  'sweep',
  ops_sources,
  'call.c',
  'clblast.c',
  'context.c',
  'definitions.c',
  'draw.c',
  'far_offsets.c',
  'matrix.c',
  'numbers.c',
  'refusals.c',
  'sweep.c',
  'tensor.c',
  'trial.c',
  dependencies: portile_private_dep,
)
sweep_dep = declare_dependency(link_with: sweep_library, dependencies: portile_private_dep)
