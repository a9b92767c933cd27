library_sources += files(
  'backend.c',
  'device.c',
  'elementwise.c',
  'host.c',
  'operand.c',
  'plan.c',
  'pool.c',
  'product.c',
  'scalar.c',
  'schedule.c',
  'store.c',
)

# Each instruction set is NAME.c, built alone with its flags, and a row of the list in unit.c.
# One that the compiler can't build is left out.
cpu_unit_flags = {}
if host_machine.cpu_family() == 'x86_64'
  cpu_unit_flags += {'avx2': ['-mavx2', '-mfma', '-mf16c']}
endif

cpu_units_built = []
foreach unit, flags : cpu_unit_flags
  if cc.has_multi_arguments(flags)
    cpu_units_built += '-DPTL_CPU_HAS_' + unit.to_upper()
    library_parts += static_library(
      'cpu_' + unit,
      unit + '.c',
      c_args: flags,
      include_directories: private_includes,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endif
endforeach

library_parts += static_library(
  'cpu_unit',
  'unit.c',
  c_args: cpu_units_built,
  include_directories: private_includes,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
