# .ci/sanitizers runs this, under ASan and UBSan.
executable('generated', 'main.c', dependencies: sweep_dep)
