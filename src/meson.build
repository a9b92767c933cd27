library_sources += files(
  'backends.c',
  'buffer.c',
  'check/batch.c',
  'check/operation.c',
  'check/options.c',
  'check/overlap.c',
  'check/view.c',
  'core/buffer_pool.c',
  'core/dtype.c',
  'core/fork.c',
  'core/problem.c',
  'core/report.c',
  'device.c',
  'device_list.c',
  'layout.c',
  'opencl.c',
  'ops/attention.c',
  'ops/attention_backward.c',
  'ops/blocksparse.c',
  'ops/blocksparse_backward.c',
  'ops/elementwise.c',
  'ops/fold.c',
  'ops/gemm.c',
  'ops/k_cross_mm.c',
  'ops/matmul.c',
  'ops/merge_attention.c',
  'ops/rows.c',
  'ops/softmax.c',
  'ops/taylor.c',
  'ops/taylor_problem.c',
  'tensor.c',
  'transfer.c',
)

# Each folder finds the files of the operations on rows by name: see "Adding an operation" in
# docs/architecture.md.
row_entries = import('fs').read('core/backend.h').split('#define PTL_FOR_EACH_ROW_ENTRY(X)')[1]
row_operations = []
foreach entry : row_entries.split('/*')[0].split('X(')
  if entry.contains(')')
    row_operations += entry.split(')')[0]
  endif
endforeach
foreach name : row_operations
  library_sources += files('ops' / name + '.c')
endforeach

foreach name : system_names
  library_sources += files('core/system' / name + '.c')
endforeach

version_script = files('portile.map')
version_script_args = []
# The probe's program has none of the script's symbols, which some linkers refuse unless told.
version_script_arg = '-Wl,--version-script=' + meson.current_source_dir() / 'portile.map'
lenient_args = cc.get_supported_link_arguments('-Wl,--undefined-version')
if system == 'linux' and cc.has_multi_link_arguments(lenient_args + [version_script_arg])
  version_script_args += version_script_arg
endif

# A DLL takes its exports from a list, so that its objects also suit the static library.
build_python = find_program('python3', 'python', native: true)
library_options = {}
if system == 'windows'
  library_options += {
    'vs_module_defs': custom_target(
      output: 'portile.def',
      input: public_headers,
      command: [build_python, files('package/list_exports.py'), '@INPUT@'],
      capture: true,
      install: true,
      install_dir: get_option('libdir'),
    ),
  }
endif

cmake_values = {'VERSION': meson.project_version()}
foreach key, folder : {'LIB_TO_INCLUDE': 'includedir', 'LIB_TO_BIN': 'bindir'}
  cmake_values += {
    key: run_command(
      build_python,
      '-c',
      'import os, sys; print(os.path.relpath(*sys.argv[1:]).replace(os.sep, "/"), end="")',
      get_option('prefix') / get_option(folder),
      get_option('prefix') / get_option('libdir'),
      check: true,
    ).stdout(),
  }
endforeach
foreach name : ['portile-config.cmake', 'portile-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake' / 'portile',
  )
endforeach
