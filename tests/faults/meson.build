# See host.c.
host_requests = []
foreach name : [
  'calloc',
  'dlopen',
  'fdopendir',
  'fopen64',
  'free',
  'malloc',
  'posix_memalign',
  'pthread_atfork',
  'pthread_create',
  'pthread_join',
  'realloc',
  'write',
]
  host_requests += '-Wl,--wrap=' + name
endforeach

suite = executable(
  'test_faults',
  # The tests.
  'test_cache_folder.c',
  'test_drivers.c',
  'test_handles.c',
  'test_operations.c',
  'test_queue.c',
  # What makes requests fail.
  'driver.c',
  'host.c',
  'inject.c',
  'trial.c',
  # A driver that compiles nothing.
  'mock.c',
  'mock_hardware.c',
  'mock_kernels.c',
    'mock_taylor.c',
  objects: portile_command.extract_objects('cli/devices.c'),
  dependencies: [suite_dep, bench_dep],
  link_args: host_requests,
)
test('faults', suite, env: test_env, timeout: 600)
