if not is_variable('suite_dep')
  subdir_done()
endif

imitation = custom_target(
  'imitation sources',
  input: files('imitation.cl'),
  output: ['sources.c', 'sources.h'],
  depfile: 'sources.d',
  command: embed,
)
disguise = static_library('disguise', 'disguise.c', imitation, kernel_sources[1], dependencies: suite_dep)

foreach name, file : {
  'device-choice': 'test_choice',
  'fallback': 'test_fallback',
  'nvidia-chips': 'test_nvidia',
  'unit-selection': 'test_selection',
}
  suite = executable(file, file + '.c', link_with: disguise, dependencies: suite_dep)
  test(name, suite, env: test_env, timeout: 300)
endforeach

test('reserved-words', python, args: files('test_reserved_words.py'))

# For .ci/vendors.
executable('test_imitated', 'test_imitated.c', link_with: disguise, dependencies: suite_dep)
