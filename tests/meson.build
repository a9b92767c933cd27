check_dep = dependency('check', required: get_option('tests'))
opencl_dep = dependency('OpenCL', required: get_option('tests'))
if not check_dep.found() or not opencl_dep.found()
  subdir_done()
endif

# The tests leave the user's own kernel caches and tuning file alone.
test_env = {'XDG_CACHE_HOME': meson.project_build_root() / 'cache', 'PORTILE_TUNING_FILE': ''}

support_library = static_library('support', 'suite.c', 'support.c', dependencies: [sweep_dep, check_dep])
suite_dep = declare_dependency(link_with: support_library, dependencies: [sweep_dep, check_dep])

# The longest tests start first, and share the processors with the rest.
sweep_suite = executable('test_sweep', 'test_sweep.c', dependencies: suite_dep)
foreach share : ['opencl-1', 'opencl-2', 'cpu']
  test(
    'sweep-' + share,
    sweep_suite,
    env: test_env + {'CK_RUN_CASE': share},
    priority: share == 'cpu' ? 1 : 2,
    timeout: 1800,
  )
endforeach

foreach name : [
  'cache',
  'devices',
  'fold',
  'lifetimes',
  'memory',
  'opencl',
  'options',
  'overlap',
  'ptx_patch',
  'streaming',
  'threads',
  'types',
  'views',
]
  # Only a caller of OpenCL links to it. The rest show that the library finds it alone.
  suite = executable(
    'test_' + name,
    'unit/test_' + name + '.c',
    dependencies: name in ['memory', 'opencl'] ? [suite_dep, opencl_dep] : suite_dep,
  )
  test(name, suite, env: test_env, timeout: 600)
endforeach

foreach name : ['attention', 'attention_backward', 'host', 'sparse', 'taylor', 'thread_pool', 'underflow', 'units']
  suite = executable('test_cpu_' + name, 'cpu/test_' + name + '.c', dependencies: suite_dep)
  test('cpu-' + name, suite, env: test_env, timeout: 600)
endforeach

wrapped = []
foreach name : ['aligned_alloc', 'calloc', 'malloc', 'posix_memalign', 'realloc']
  wrapped += '-Wl,--wrap=' + name
endforeach
if host_machine.system() == 'linux'
  suite = executable('test_allocations', 'unit/test_allocations.c', dependencies: suite_dep, link_args: wrapped)
  test('allocations', suite, env: test_env, timeout: 600)
endif

# test_package.py also builds this for each header and language, against the shared library.
header_alone = executable(
  'header_alone',
  'header_alone.c',
  c_args: '-DHEADER="portile/opencl.h"',
  dependencies: portile_private_dep,
)
test('initialisers', header_alone)
test('constants', executable('constants', 'installed/constants.c', dependencies: portile_dep))
# installed/test_installed.py builds this as a user would. Here it is for the linters.
executable('installed_program', 'installed/program.c', dependencies: portile_dep)

subdir('size')

python = find_program('python3')
test('structure', python, args: files('test_structure.py'))
compiler = cc.cmd_array()
if get_option('b_sanitize') != 'none'
  compiler += '-fsanitize=' + get_option('b_sanitize')
endif
test(
  'package',
  python,
  args: [files('test_package.py'), meson.project_source_root(), libportile.get_shared_lib(), compiler],
  env: test_env,
  timeout: 300,
)
if is_variable('portile_command')
  test('tables', python, args: [files('../bench/tables.py'), '--check'])
  if jansson.found()
    test('report', python, args: [files('cli/test_report.py'), portile_command], timeout: 300)
    test('clblast-tuning', python, args: [files('cli/test_clblast_tuning.py'), portile_command], env: test_env, timeout: 900)
  endif
  test(
    'command',
    python,
    args: [files('cli/test_command.py'), portile_command, portile_without_jansson],
    env: test_env,
    timeout: 1800,
  )
  test('set-summary', executable('test_set_summary', 'cli/test_set_summary.c', dependencies: [suite_dep, bench_dep]))
  test('tile-space', executable('test_tile_space', 'unit/test_tile_space.c', dependencies: [suite_dep, bench_dep]))
  subdir('tuning')
  if host_machine.system() == 'linux'
    subdir('faults')
  endif
endif

# For offline/compile.py, which CI runs.
executable('write_kernels', 'offline/write_kernels.c', dependencies: sweep_dep)
