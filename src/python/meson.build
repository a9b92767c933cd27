interpreter = import('python').find_installation(get_option('python'))
numpy_include = run_command(
  interpreter,
  ['-c', 'import numpy; print(numpy.get_include())'],
  check: true,
).stdout().strip()

core_sources = files(
  'core/ops/attention.c',
  'core/ops/blocksparse.c',
  'core/call.c',
  'core/ops/dense.c',
  'core/devices.c',
  'core/dlpack.c',
  'core/events.c',
  'core/hooks.c',
  'core/layout.c',
  'core/module.c',
  'core/opencl.c',
  'core/operand.c',
  'core/pytorch.c',
  'core/result.c',
  'core/ops/softmax.c',
  'core/staging.c',
  'core/ops/taylor.c',
  'core/tensor.c',
  'core/torch_threads.c',
  'core/transfer.c',
)

# The library inside stays private, so another copy of it in the process can't take its place.
core_link_args = cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL')

subdir('portile')
