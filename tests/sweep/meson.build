sweep_library = static_library(
  'sweep',
  ops_sources,
  'call.c',
  'clblast.c',
  'context.c',
  'draw.c',
  'far_offsets.c',
  'judge.c',
  'numbers.c',
  'operands.c',
  'refusals.c',
  'sweep.c',
  'tensor.c',
  'trial.c',
  # The records draw the fuzzer's calls with this.
  '../fuzz/draft.c',
  dependencies: portile_private_dep,
)
sweep_dep = declare_dependency(link_with: sweep_library, dependencies: portile_private_dep)
