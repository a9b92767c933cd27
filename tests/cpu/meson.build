if not is_variable('suite_dep')
  subdir_done()
endif

foreach name : ['host', 'sparse', 'units']
  suite = executable('test_cpu_' + name, 'test_' + name + '.c', dependencies: suite_dep)
  test('cpu-' + name, suite, env: test_env, timeout: 600)
endforeach
