test_system = executable('test_system', 'test_system.c', manifest, dependencies: bench_dep)
# For Windows, test_windows.py runs it.
if system != 'windows'
  test('system', test_system)
endif
