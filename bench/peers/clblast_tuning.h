/* Gives CLBlast its tuners' parameters. It keeps them until the process ends, and so does this. */
#ifndef BENCH_CLBLAST_TUNING_H
#define BENCH_CLBLAST_TUNING_H

#include "bench/harness/target.h"
#include "clblast_file.h"

bool clblast_file_is_for(const clblast_file *file, const portile_device_info *info);

/* Applies the best of the device's files for each kernel and type. Complains and returns false if
 * CLBlast is missing or rejects one, or if a type has no file for the main kernel. */
bool clblast_tune(const target *where, const clblast_file *files, size_t count);

/* The file that was applied, without its path, or NULL. */
const clblast_file *clblast_tuned(const target *where, portile_dtype dtype, const char *kernel);

/* 0 if the file lacks it. */
size_t clblast_parameter(const clblast_file *file, const char *name);

/* Such as "tuned: f32 Xgemm, f32 Pad", or empty. */
void clblast_describe_tuning(const target *where, char *text, size_t size);

/* Makes all products take the main kernel, or else the direct one. Returns CLBlast's status. */
int clblast_choose_kernel(const target *where, portile_dtype dtype, bool takes_main);

#endif
