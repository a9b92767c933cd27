if not is_variable('suite_dep')
  subdir_done()
endif

# Built as a user would build them: C99, the public headers and the shared library.
foreach name : ['blas', 'block', 'decoding', 'sparse_attention', 'training']
  example = executable(
    name,
    name + '.c',
    dependencies: [portile_dep, system_deps, name == 'decoding' ? opencl_dep : []],
    override_options: ['c_std=c99'],
  )
  if name == 'decoding'
    test('example-' + name, example, env: test_env, timeout: 300)
    continue
  endif
  foreach device : ['cpu', 'opencl:0']
    test(
      'example-@0@-@1@'.format(name, device.split(':')[0]),
      example,
      env: test_env + {'PORTILE_DEVICE': device},
      timeout: 300,
    )
  endforeach
endforeach
