# .ci/sanitizers builds these with Clang. Elsewhere they only give clang-tidy its commands.
fuzz_targets = {
  'cache': [],
  'layouts': ['described.c', 'watcher.c'],
  'tuning': ['described.c'],
  'views': ['described.c', 'watcher.c'],
}
foreach name, helpers : fuzz_targets
  executable(
    'fuzz_' + name,
    name + '.c',
    helpers,
    dependencies: sweep_dep,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
