#include "cache_format.h"

#include <stdlib.h>
#include <string.h>

/* FNV-1a. */
uint64_t ptl_cl_hash(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

const unsigned char *ptl_cl_parse_cache_file(const unsigned char *content, size_t bytes,
                                             const char *key, size_t *binary_bytes)
{
    const size_t key_bytes = strlen(key);
    if (bytes <= key_bytes + sizeof(uint64_t) || memcmp(content, key, key_bytes) != 0)
        return NULL;
    const unsigned char *binary = content + key_bytes;
    *binary_bytes = bytes - key_bytes - sizeof(uint64_t);
    const uint64_t hash = ptl_cl_hash(PTL_CL_HASH_START, binary, *binary_bytes);
    return memcmp(binary + *binary_bytes, &hash, sizeof hash) == 0 ? binary : NULL;
}

unsigned char *ptl_cl_format_cache_file(const char *key, const unsigned char *binary,
                                        size_t binary_bytes, size_t *bytes)
{
    const uint64_t hash = ptl_cl_hash(PTL_CL_HASH_START, binary, binary_bytes);
    const size_t key_bytes = strlen(key);
    *bytes = key_bytes + binary_bytes + sizeof hash;
    char *content = malloc(*bytes);
    if (content) {
        memcpy(content, key, key_bytes + 1);
        memcpy(content + key_bytes, binary, binary_bytes);
        memcpy(content + key_bytes + binary_bytes, &hash, sizeof hash);
    }
    return (unsigned char *)content;
}
