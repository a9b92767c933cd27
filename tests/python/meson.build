# An ordinary interpreter can't load a module that was built with a sanitizer.
if get_option('b_sanitize') == 'none'
  test(
    'python',
    interpreter,
    args: ['-m', 'pytest', '--quiet', meson.current_source_dir()],
    env: {
      'PYTHONPATH': meson.project_build_root() / 'src/python',
      'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
      'PORTILE_COMMAND': portile_command.full_path(),
    },
    priority: 1,
    timeout: 1800,
  )
endif
