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

interpreter.install_sources(package_files, pure: false, subdir: 'portile')

# With these beside the module, the tests import the package from the build folder.
foreach name : package_files
  configure_file(input: name, output: name, copy: true)
endforeach

subdir('pytorch')
