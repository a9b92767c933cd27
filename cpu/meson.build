library_sources += files(
  'backend.c',
  'runtime/device.c',
  'elementwise.c',
  'runtime/host.c',
  'gemm/operand.c',
  'gemm/plan.c',
  'runtime/pool.c',
  'gemm/gemm.c',
  'gemm/survey.c',
  'units/scalar.c',
  'gemm/schedule.c',
  'gemm/small.c',
  'softmax/softmax.c',
  'softmax/row.c',
  'gemm/epilogue.c',
  'gemm/task.c',
  'taylor/taylor.c',
  'taylor/chunk.c',
  'gemm/walk.c',
)

# Each instruction set is NAME.c, built alone with its flags, and a row of the list in unit.c.
# One that the compiler can't build is left out, with those after it.
cpu_units = []
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  cpu_units += [['avx2', avx2_flags], ['avx512', avx512_flags]]
  if host_machine.system() == 'linux'
    cpu_units += [['amx', avx512_flags + ['-mamx-tile', '-mamx-bf16']]]
  endif
elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
  if cc.get_define('__ARM_NEON') != ''
    cpu_units += [['neon', []]]
  endif
endif

cpu_units_built = []
foreach unit : cpu_units
  name = unit[0]
  flags = unit[1]
  if not cc.has_multi_arguments(flags)
    break
  endif
  cpu_units_built += '-DPTL_CPU_HAS_' + name.to_upper()
  library_parts += static_library(
    'cpu_' + name,
    'units' / name + '.c',
    c_args: flags,
    include_directories: private_includes,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach

library_parts += static_library(
  'cpu_unit',
  'units/unit.c',
  c_args: cpu_units_built,
  include_directories: private_includes,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
