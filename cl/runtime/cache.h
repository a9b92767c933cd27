/* Compiled programs on disk. The cache is only ever a short cut: no failure here is an error. */
#ifndef PTL_CL_CACHE_H
#define PTL_CL_CACHE_H

#include "cache_format.h"

#include <stdbool.h>

/* Whether the programs of this driver, as portile_device_info names it, can be stored. Makes the
 * folder if it is missing, and logs why it can't be used. */
bool ptl_cl_cache_is_enabled(const char *driver);

/* `key` is PTL_CL_CACHE_MAGIC, then text that names all that the binary depends on. NULL unless the
 * file is whole and has that very key; the caller frees the result. */
unsigned char *ptl_cl_cache_load(const char *key, size_t *bytes);

void ptl_cl_cache_store(const char *key, const unsigned char *binary, size_t bytes);

#endif
