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
  'core/ops/elementwise.c',
  'core/events.c',
  'core/hooks.c',
  'core/layout.c',
  'core/module.c',
  'core/opencl.c',
  'core/operand.c',
  'core/pytorch.c',
  'core/result.c',
  'core/ops/rows.c',
  'core/ops/softmax.c',
  'core/staging.c',
  'core/ops/taylor.c',
  'core/tensor.c',
  'core/torch_threads.c',
  'core/transfer.c',
  'core/views.c',
)

# In portile/.
package_files = [
  '__init__.py',
  '_attention.py',
  '_core.pyi',
  '_devices.py',
  '_dtypes.py',
  '_elementwise.py',
  '_errors.py',
  '_events.py',
  '_foreign.py',
  '_gradients.py',
  '_layout.py',
  '_operations.py',
  '_recovery.py',
  '_routing.py',
  '_rows.py',
  '_softmax.py',
  '_tables.py',
  '_taylor.py',
  '_tensor.py',
  '_torch.py',
  '_tracing.py',
  '_transformers_attention.py',
  '_transformers_mask.py',
  '_types.py',
  'blocksparse.py',
  'opencl.py',
  'ops.py',
  'py.typed',
  'transformers.py',
]

# In portile/pytorch/.
operator_files = [
  '__init__.py',
  '_arguments.py',
  '_attention.py',
  '_batching.py',
  '_blocksparse.py',
  '_dense.py',
  '_elementwise.py',
  '_operator.py',
  '_rows.py',
  '_shapes.py',
  '_softmax.py',
  '_taylor.py',
]

core_link_args = []
if system == 'linux'
  core_link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'core/exports.map'
endif

subdir('portile')
