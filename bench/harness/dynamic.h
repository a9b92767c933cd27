/* Libraries that are loaded at run time, so that the command builds and runs without them. */
#ifndef BENCH_DYNAMIC_H
#define BENCH_DYNAMIC_H

#include <stdbool.h>

/* NULL if it can't be loaded. Libraries stay loaded, as their threads may outlive any call. */
void *dynamic_open(const char *file);

/* Stores the symbol in the function pointer at `function`, and says whether there was one. */
bool dynamic_bind(void *library, const char *symbol, void *function);

#endif
