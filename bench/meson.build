bench_library = static_library(
  'bench',
  'cli.c',
  # What is timed, and where.
  'machine.c',
  'plan.c',
  'target.c',
  'work.c',
  'workloads.c',
  # Who runs it.
  'dynamic.c',
  'implementations/bare_kernel.c',
  'implementations/cblas.c',
  'implementations/clblast.c',
  'implementations/cublas.c',
  'implementations/implementation.c',
  'implementations/portile.c',
  # How it is timed and checked.
  'contest.c',
  'operands.c',
  'pool.c',
  'reference.c',
  'reference_attention.c',
  'timing.c',
  'turns.c',
  'verify.c',
  # The search for tiles.
  'tiles/crew.c',
  'tiles/progress.c',
  'tiles/rehearsal.c',
  'tiles/search.c',
  'tiles/store.c',
  'tiles/summary.c',
  'tiles/survey.c',
  'tiles/trial.c',
  'tiles/worker.c',
  # What comes out.
  'results.c',
  'output/comparison.c',
  'output/file_read.c',
  'output/file_replace.c',
  'output/json_read.c',
  'output/json_write.c',
  'output/table.c',
  'output/text.c',
  dependencies: [portile_private_dep, sweep_dep],
)
bench_dep = declare_dependency(link_with: bench_library, dependencies: [portile_private_dep, sweep_dep])

subdir('report')

portile_command = executable(
  'portile',
  'main.c',
  report_sources,
  'commands/bench.c',
  'commands/bench_options.c',
  'commands/check.c',
  'commands/devices.c',
  'commands/tune.c',
  'commands/tune_options.c',
  dependencies: bench_dep,
  install: true,
)

# For docs/safety.md.
executable('warm_start', 'warm_start.c', dependencies: bench_dep)
# For docs/performance.md.
executable('cliffs', 'cliffs.c', dependencies: portile_private_dep)
