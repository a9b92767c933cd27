sample = meson.current_source_dir() / 'version-1.txt'
foreach name : ['worker_pool', 'format', 'loading', 'search', 'store']
  suite = executable('test_' + name, 'test_' + name + '.c', 'files.c', dependencies: [suite_dep, bench_dep])
  test('tuning-' + name, suite, env: test_env + {'TUNING_SAMPLE': sample}, timeout: 300)
endforeach
test('tuning-command', python, args: [files('test_command.py'), portile_command, sample], env: test_env, timeout: 300)
