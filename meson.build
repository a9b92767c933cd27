project(
  'portile',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DCL_TARGET_OPENCL_VERSION=120',
  cc.get_supported_arguments(
    # Only written multiply-adds may fuse, or results would depend on the compiler.
    '-ffp-contract=off',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wvla',
  ),
  language: 'c',
)
if get_option('b_sanitize') != 'none'
  add_project_arguments('-DPTL_IS_SANITIZED', language: 'c')
endif

# The files in src/core/system and bench/system that call this operating system.
system = host_machine.system()
system_names = {
  'linux': ['posix', 'linux'],
  'darwin': ['posix', 'macos'],
  'windows': ['windows'],
}.get(system, [])
if system_names == []
  error('Portile builds for Linux, macOS and Windows, but not for', system)
endif

system_deps = []
if system == 'windows'
  add_project_arguments('-DPORTILE_STATIC', '-D_WIN32_WINNT=0x0A00', language: 'c')
  # GCC can't align the stack beyond 16 bytes on Windows, yet moves vectors there as if it had.
  if cc.get_id() == 'gcc'
    add_project_arguments('-Wa,-muse-unaligned-vector-move', language: 'c')
  endif
  # Or the compiler's own DLLs would have to go with ours.
  add_project_link_arguments('-static', language: 'c')
else
  system_deps += [
    dependency('threads'),
    cc.find_library('m', required: false),
    cc.find_library('dl', required: false),
  ]
endif
if system == 'darwin'
  add_project_arguments('-DCL_SILENCE_DEPRECATION', language: 'c')
endif

if not cc.has_header(system == 'darwin' ? 'OpenCL/cl.h' : 'CL/cl.h', args: '-DCL_TARGET_OPENCL_VERSION=120')
  error(
    'The OpenCL headers are missing. Install opencl-c-headers (Debian, Ubuntu), opencl-headers',
    '(Fedora, Arch, Alpine, MSYS2) or the Xcode tools (macOS). No driver is needed to build.',
  )
endif

public_headers = files('include/portile/portile.h', 'include/portile/opencl.h')
public_includes = include_directories('include')
private_includes = include_directories('.', 'include')

# Each folder adds to these. An instruction set that needs its own flags is a static library.
library_sources = []
library_parts = []
subdir('src')
subdir('cpu')
subdir('cl')

libportile = both_libraries(
  'portile',
  library_sources,
  link_whole: library_parts,
  link_args: version_script_args,
  link_depends: version_script,
  include_directories: private_includes,
  dependencies: system_deps,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: 0,
  install: true,
  kwargs: library_options,
)
install_headers(public_headers, subdir: 'portile')
import('pkgconfig').generate(
  libportile,
  description: 'Matrix kernels for attention-style work on OpenCL devices and CPUs',
)

portile_dep = declare_dependency(link_with: libportile, include_directories: public_includes)
meson.override_dependency('portile', portile_dep)

# For the command, the tests and the Python package: only the static library has the private parts.
portile_private_dep = declare_dependency(
  link_with: libportile.get_static_lib(),
  include_directories: private_includes,
  dependencies: system_deps,
)

if get_option('python') != ''
  subdir('src/python')
endif

if get_option('tools')
  subdir('tests/ops')
  subdir('tests/sweep')
  subdir('bench')
  subdir('tests/systems')
endif

# The suites need Linux's /proc and linker.
if get_option('tools') and system == 'linux'
  subdir('tests')
  subdir('tests/vendors')
  subdir('docs/examples')
  subdir('tests/fuzz')
  subdir('tests/generated')
  if get_option('python') != ''
    subdir('tests/python')
  endif
endif
