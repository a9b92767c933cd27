sweep_library = static_library(
  'sweep',
  'clblast.c',
  'numbers.c',
  dependencies: portile_private_dep,
)
sweep_dep = declare_dependency(link_with: sweep_library, dependencies: portile_private_dep)
