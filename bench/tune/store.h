/* Writing the tuning file. Both functions complain if they fail, and then have changed no file. */
#ifndef BENCH_TUNE_STORE_H
#define BENCH_TUNE_STORE_H

#include "cl/gemm/tuning/class.h"

/* Whether saving would work, so that a search isn't run in vain. Makes the file's folder. */
bool store_is_usable(const char *path);

/* Replaces those classes' entries under `device_line`, and keeps every other line. A change with no
 * unit only removes. */
bool store_save(const char *path, const char *device_line, const ptl_cl_tuned *changes,
                size_t count);

#endif
