interpreter.extension_module(
  '_core',
  core_sources,
  c_args: ['-isystem', numpy_include],
  link_args: core_link_args,
  dependencies: [portile_private_dep, interpreter.dependency(include_type: 'system')],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: interpreter.get_install_dir(pure: false, subdir: 'portile'),
  install_tag: 'python-runtime',
)

package_files = [
  '__init__.py',
  '_attention.py',
  '_core.pyi',
  '_devices.py',
  '_dtypes.py',
  '_errors.py',
  '_events.py',
  '_foreign.py',
  '_gradients.py',
  '_layout.py',
  '_operations.py',
  '_recovery.py',
  '_routing.py',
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
interpreter.install_sources(package_files, pure: false, subdir: 'portile')

# With these beside the module, the tests import the package from the build folder.
foreach name : package_files
  configure_file(input: name, output: name, copy: true)
endforeach

subdir('pytorch')
