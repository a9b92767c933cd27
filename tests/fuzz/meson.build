watcher = ['described.c', 'watcher.c']
foreach name : row_operations
  watcher += 'entries' / name + '.c'
endforeach

# .ci/sanitizers builds these with Clang. Elsewhere they only give clang-tidy its commands.
fuzz_targets = {
  'cache': [],
  'layouts': watcher,
  'tuning': ['described.c'],
  'views': watcher,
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
