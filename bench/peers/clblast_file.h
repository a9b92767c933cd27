/* What one JSON file from CLBlast's own tuners says. */
#ifndef BENCH_CLBLAST_FILE_H
#define BENCH_CLBLAST_FILE_H

#include <portile/portile.h>

#include <stdbool.h>
#include <stddef.h>

enum { CLBLAST_MOST_PARAMETERS = 32 };

/* The one parameter of GemmRoutine: a product of at least its cube takes the main kernel. */
#define CLBLAST_THRESHOLD "XGEMM_MIN_INDIRECT_SIZE"

typedef struct clblast_file {
    const char *path;
    char device[256];
    portile_dtype dtype;
    const char *kernel; /* as CLBlastOverrideParameters names it */
    double cost;        /* the best time for each term or element; infinite if it has no time */
    char names[CLBLAST_MOST_PARAMETERS][32];
    size_t values[CLBLAST_MOST_PARAMETERS];
    size_t count;
} clblast_file;

/* Complains and returns false unless the file tunes a part of the GEMM in f32 or f16. */
bool read_clblast_file(const char *path, clblast_file *file);

#endif
