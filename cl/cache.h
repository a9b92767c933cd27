/* Compiled programs on disk. The cache is only ever a short cut: no failure here is an error. */
#ifndef PTL_CL_CACHE_H
#define PTL_CL_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PTL_CL_HASH_START UINT64_C(0xcbf29ce484222325)

uint64_t ptl_cl_hash(uint64_t hash, const void *data, size_t bytes);

/* Whether to store the programs of this driver, as portile_device_info names it. */
bool ptl_cl_cache_is_enabled(const char *driver);

/* `key` is text that names all that the binary depends on. NULL unless the file is whole and has
 * that very key; the caller frees the result. */
unsigned char *ptl_cl_cache_load(const char *key, size_t *bytes);

void ptl_cl_cache_store(const char *key, const unsigned char *binary, size_t bytes);

/* Makes the folders above a file, for the user alone. `path` is as it was afterwards. */
void ptl_cl_make_folders_of(char *path);

#endif
