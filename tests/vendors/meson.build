if not is_variable('suite_dep')
  subdir_done()
endif

imitation = custom_target(
  'imitation sources',
  input: files('imitation.cl', 'meeting_place.cl'),
  output: ['sources.c', 'sources.h'],
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
disguise = static_library('disguise', 'disguise.c', imitation, kernel_sources[1], dependencies: suite_dep)

test(
  'unit-selection',
  executable('test_selection', 'test_selection.c', link_with: disguise, dependencies: suite_dep),
  env: test_env,
  timeout: 300,
)

# For .ci/vendors.
executable('test_imitated', 'test_imitated.c', link_with: disguise, dependencies: suite_dep)
