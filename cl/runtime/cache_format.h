/* A file of the kernel cache: the key, the binary, and the binary's hash. Nothing here does I/O. */
#ifndef PTL_CL_CACHE_FORMAT_H
#define PTL_CL_CACHE_FORMAT_H

#include <stddef.h>
#include <stdint.h>

/* How every key starts, and so every file. */
#define PTL_CL_CACHE_MAGIC "portile kernel\n"

#define PTL_CL_HASH_START UINT64_C(0xcbf29ce484222325)

uint64_t ptl_cl_hash(uint64_t hash, const void *data, size_t bytes);

/* The binary within a file's content. NULL unless the file is whole and has that very key. */
const unsigned char *ptl_cl_parse_cache_file(const unsigned char *content, size_t bytes,
                                             const char *key, size_t *binary_bytes);

/* A file's content, which the caller frees. NULL if there is no memory. */
unsigned char *ptl_cl_format_cache_file(const char *key, const unsigned char *binary,
                                        size_t binary_bytes, size_t *bytes);

#endif
