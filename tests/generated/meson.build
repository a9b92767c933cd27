# .ci/sanitizers runs this, under ASan and UBSan.
executable('generated', 'cases.c', 'draw.c', 'main.c', dependencies: sweep_dep)
