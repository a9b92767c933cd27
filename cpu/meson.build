library_sources += files(
  'attention/attention.c',
  'attention/backward.c',
  'attention/block.c',
  'attention/gradient_block.c',
  'attention/gradient_tasks.c',
  'attention/keys.c',
  'attention/merge.c',
  'attention/sequence.c',
  'attention/state.c',
  'attention/visibility.c',
  'backend.c',
  'elementwise.c',
  'gemm/epilogue.c',
  'gemm/gemm.c',
  'gemm/operand.c',
  'gemm/planner.c',
  'gemm/schedule.c',
  'gemm/small.c',
  'gemm/sparse_a.c',
  'gemm/stream.c',
  'gemm/survey.c',
  'gemm/task.c',
  'gemm/tiling.c',
  'gemm/walk.c',
  'rows.c',
  'runtime/device.c',
  'runtime/host.c',
  'runtime/pool.c',
  'softmax/row.c',
  'softmax/softmax.c',
  'taylor/backward.c',
  'taylor/decode.c',
  'taylor/direct.c',
  'taylor/doubt.c',
  'taylor/features.c',
  'taylor/k_cross_backward.c',
  'taylor/keys.c',
  'taylor/state.c',
  'taylor/sweep.c',
  'taylor/taylor.c',
  'taylor/traces.c',
  'taylor/work.c',
  'units/scalar.c',
)
foreach name : row_operations
  library_sources += files(name + '.c')
endforeach

# Each instruction set is units/NAME.c, built alone with its flags, and a row in units/list.c.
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
  'units/list.c',
  c_args: cpu_units_built,
  include_directories: private_includes,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
