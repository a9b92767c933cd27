/* What the libFuzzer targets share. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <portile/portile.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

int LLVMFuzzerInitialize(const int *count, char **const *arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer saves the input when the process aborts. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn static inline void fuzz_fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, condition,
                  portile_last_error());
    abort();
}

/* The input as a series of choices. Past its end, each is 0. */
typedef struct fuzz_input {
    const uint8_t *data;
    size_t left;
} fuzz_input;

static inline int fuzz_byte(fuzz_input *input)
{
    if (input->left == 0)
        return 0;
    input->left--;
    return *input->data++;
}

static inline int fuzz_below(fuzz_input *input, int limit)
{
    return fuzz_byte(input) % limit;
}

/* Most are small. The rest are next to a power of two, or anything at all. */
static inline int64_t fuzz_number(fuzz_input *input)
{
    const int kind = fuzz_byte(input);
    if (kind < 224)
        return kind < 128 ? (kind + 1) % 8 : kind - 120;
    uint64_t bits = 0;
    if (kind < 254)
        bits = (UINT64_C(1) << fuzz_below(input, 64)) + (uint64_t)kind % 3 - 1;
    for (int i = 0; kind >= 254 && i < 8; i++)
        bits = bits << 8 | (uint64_t)fuzz_byte(input);
    return (int64_t)(kind >= 248 && kind < 254 ? -bits : bits);
}

/* The lowest and the highest element of a view, in numbers that it can't overflow. */
__extension__ typedef __int128 fuzz_wide;

typedef struct fuzz_reach {
    fuzz_wide lowest, highest;
    bool is_empty;
} fuzz_reach;

static inline fuzz_reach fuzz_reach_from(int64_t offset)
{
    return (fuzz_reach){offset, offset, false};
}

static inline void fuzz_extend(fuzz_reach *reach, int64_t length, int64_t stride)
{
    const fuzz_wide far = (fuzz_wide)1 << 100;
    const fuzz_wide step = ((fuzz_wide)length - 1) * stride;
    reach->is_empty |= length == 0;
    if (step < 0)
        reach->lowest += step < -far ? -far : step;
    else
        reach->highest += step > far ? far : step;
}

static inline bool fuzz_is_inside(const fuzz_reach *reach, int64_t elements)
{
    return reach->is_empty || (reach->lowest >= 0 && reach->highest < elements);
}

#endif
