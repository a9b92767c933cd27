huge_tensors = executable('huge_tensors', 'huge_tensors.c', include_directories: '..', dependencies: [sweep_dep])
# At a size that is not huge, this holds the program itself to account.
test('huge-tensors-small', huge_tensors, args: ['cpu', '22'], env: test_env, timeout: 300)

test(
  'absurd-shapes',
  executable('test_absurd', 'test_absurd.c', include_directories: '..', dependencies: suite_dep),
  env: test_env,
  timeout: 300,
)
