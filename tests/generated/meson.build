# .ci/sanitizers runs this, under ASan and UBSan.
executable('generated', 'cases.c', 'main.c', dependencies: sweep_dep)
