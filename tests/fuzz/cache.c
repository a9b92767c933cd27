/* The input is a file in the kernel cache, and then a binary to store there. */
#include "cl/runtime/cache.h"

#include "fuzz.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define KEY PTL_CL_CACHE_MAGIC "a driver, options and source\n"

static char folder[] = P_tmpdir "/portile-fuzz-XXXXXX";
static char path[64];

static void remove_folder(void)
{
    (void)unlink(path);
    (void)rmdir(folder);
}

int LLVMFuzzerInitialize(const int *count, char **const *arguments)
{
    (void)count, (void)arguments;
    REQUIRE(mkdtemp(folder) && setenv("PORTILE_CACHE_DIR", folder, 1) == 0);
    (void)snprintf(path, sizeof path, "%s/%016" PRIx64 ".bin", folder,
                   ptl_cl_hash(PTL_CL_HASH_START, KEY, strlen(KEY)));
    return atexit(remove_folder);
}

/* A file may be accepted only if storing its binary would have written those very bytes. */
static bool is_accepted(const uint8_t *content, size_t size)
{
    (void)unlink(path);
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && write(file, content, size) == (ssize_t)size && close(file) == 0);
    size_t binary_bytes = 0;
    unsigned char *binary = ptl_cl_cache_load(KEY, &binary_bytes);
    if (!binary)
        return false;
    size_t bytes = 0;
    unsigned char *again = ptl_cl_format_cache_file(KEY, binary, binary_bytes, &bytes);
    REQUIRE(again && bytes == size && memcmp(again, content, size) == 0);
    free(again);
    free(binary);
    return true;
}

static void store_and_load(const uint8_t *binary, size_t size)
{
    ptl_cl_cache_store(KEY, binary, size);
    size_t bytes = 0;
    unsigned char *loaded = ptl_cl_cache_load(KEY, &bytes);
    REQUIRE(loaded && bytes == size && memcmp(loaded, binary, size) == 0);
    free(loaded);
}

/* The fuzzer seldom guesses a hash, so this is how it gets files that are nearly right. */
static void damage(const uint8_t *binary, size_t size)
{
    size_t bytes = 0;
    unsigned char *content = ptl_cl_format_cache_file(KEY, binary, size, &bytes);
    REQUIRE(content && is_accepted(content, bytes));
    fuzz_input input = {binary, size};
    /* A binary can hold the hash of its own start, and then a part is itself a whole file. */
    (void)is_accepted(content, (uint64_t)fuzz_number(&input) % bytes);
    const size_t at = (uint64_t)fuzz_number(&input) % bytes;
    content[at] ^= 1 + fuzz_below(&input, 255);
    REQUIRE(!is_accepted(content, bytes));
    free(content);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    (void)is_accepted(data, size);
    if (size > 0) {
        store_and_load(data, size);
        damage(data, size);
    }
    return 0;
}
