published_results = custom_target(
  'published results',
  output: 'published.c',
  depfile: 'published.d',
  command: [find_program('results/publish.py'), '@OUTPUT@', '@DEPFILE@'],
)
system_sources = []
foreach name : system_names
  system_sources += files('system' / name + '.c')
endforeach

bench_library = static_library(
  'bench',
  system_sources,
  published_results,
  'cli/cli.c',
  # What is timed, and where.
  'harness/machine.c',
  'harness/attention.c',
  'harness/cases.c',
  'harness/shape_sets.c',
  'harness/sparse_layer.c',
  'harness/target.c',
  'harness/taylor.c',
  'harness/work.c',
  'harness/workloads.c',
  # Who runs it.
  'peers/bare_kernel.c',
  'peers/cblas.c',
  'peers/clblast.c',
  'peers/clblast_tuning.c',
  'peers/cublas.c',
  'peers/implementation.c',
  'peers/portile.c',
  # How it is timed and checked.
  'harness/run.c',
  'harness/operands.c',
  'harness/timing.c',
  'harness/turns.c',
  'harness/verify.c',
  # The search for tiles.
  'tune/worker_pool.c',
  'tune/progress.c',
  'tune/fixture.c',
  'tune/search.c',
  'tune/store.c',
  'tune/summary.c',
  'tune/survey.c',
  'tune/trial.c',
  'tune/wire.c',
  'tune/worker.c',
  # What comes out.
  'harness/results.c',
  'harness/output/comparison.c',
  'harness/output/file_replace.c',
  'harness/output/json_write.c',
  'harness/output/set_summary.c',
  'harness/output/table.c',
  'harness/output/text.c',
  dependencies: [portile_private_dep, sweep_dep],
)
bench_dep = declare_dependency(link_with: bench_library, dependencies: [portile_private_dep, sweep_dep])

command_sources = files(
  'cli/bench.c',
  'cli/check.c',
  'cli/devices.c',
  'cli/main.c',
  'cli/report.c',
  'cli/tune.c',
  # What a report's figures are.
  'report/collate.c',
  'report/summary.c',
  'report/wording.c',
  # Its formats.
  'report/csv.c',
  'report/html.c',
  'report/markdown.c',
  'report/markup.c',
  'report/svg.c',
)
manifest = []
if system == 'windows'
  manifest = import('windows').compile_resources('system/windows.rc', depend_files: 'system/windows.manifest')
  install_data('collect.cmd', install_dir: get_option('bindir'))
endif
jansson = dependency('jansson', version: '>=2.7', required: get_option('jansson'))
json_readers = files('harness/output/json_load.c', 'harness/output/json_read.c', 'peers/clblast_file.c')
portile_command = executable(
  'portile',
  command_sources,
  manifest,
  jansson.found() ? json_readers : 'harness/output/json_missing.c',
  dependencies: [bench_dep, jansson],
  install: true,
)
if system != 'linux'
  subdir_done()
endif

# For tests/cli, which needs no exact times.
portile_without_jansson = executable(
  'portile_without_jansson',
  'harness/output/json_missing.c',
  'harness/timing.c',
  c_args: '-DCPU_BURST_MS=1',
  objects: portile_command.extract_objects(command_sources),
  dependencies: bench_dep,
)

# For docs/safety.md.
executable('warm_start', 'warm_start.c', dependencies: bench_dep)
# For docs/performance.md.
executable('cliffs', 'cliffs.c', dependencies: portile_private_dep)
