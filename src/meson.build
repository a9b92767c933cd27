library_sources += files(
  'batch.c',
  'blocksparse.c',
  'blocksparse_backward.c',
  'buffer.c',
  'buffer_pool.c',
  'device.c',
  'device_list.c',
  'elementwise.c',
  'fold.c',
  'fork.c',
  'k_cross_mm.c',
  'layout.c',
  'matmul.c',
  'opencl.c',
  'operation.c',
  'options.c',
  'overlap.c',
  'problem.c',
  'report.c',
  'softmax.c',
  'taylor.c',
  'tensor.c',
  'transfer.c',
  'view.c',
)

version_script = files('portile.map')
version_script_args = []
# The probe's program has none of the script's symbols, which some linkers refuse unless told.
version_script_arg = '-Wl,--version-script=' + meson.current_source_dir() / 'portile.map'
lenient_args = cc.get_supported_link_arguments('-Wl,--undefined-version')
if cc.has_multi_link_arguments(lenient_args + [version_script_arg])
  version_script_args += version_script_arg
endif

lib_to_include = run_command(
  find_program('python3'),
  '-c',
  'import os, sys; print(os.path.relpath(*sys.argv[1:]), end="")',
  get_option('prefix') / get_option('includedir'),
  get_option('prefix') / get_option('libdir'),
  check: true,
).stdout()
foreach name : ['portile-config.cmake', 'portile-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {'VERSION': meson.project_version(), 'LIB_TO_INCLUDE': lib_to_include},
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake' / 'portile',
  )
endforeach
