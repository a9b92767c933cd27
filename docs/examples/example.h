/* What the C examples share: error handling, random inputs, and attention in plain C. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <portile/portile.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static inline void must(portile_status status)
{
    if (status != PORTILE_OK) {
        fprintf(stderr, "%s\n", portile_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Between -1 and 1, and the same on every run. */
static inline void fill_randomly(void *floats, size_t bytes)
{
    static uint32_t state = 1;
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        state = state * 1664525u + 1013904223u;
        ((float *)floats)[i] = (float)(state >> 8) / (1 << 23) - 1;
    }
}

/* One query's attention, summed in double precision, a key at a time. Start from {0}. */
enum { HEAD_SIZE = 64 };

typedef struct reference {
    double weights, values[HEAD_SIZE];
} reference;

static inline void attend(reference *sums, const float *query, const float *key, const float *value)
{
    double score = 0;
    for (int i = 0; i < HEAD_SIZE; i++)
        score += (double)query[i] * key[i];
    const double weight = exp(score / sqrt(HEAD_SIZE));
    sums->weights += weight;
    for (int i = 0; i < HEAD_SIZE; i++)
        sums->values[i] += weight * value[i];
}

static inline int count_mismatches(const reference *sums, const float *result)
{
    int count = 0;
    for (int i = 0; i < HEAD_SIZE; i++)
        count += !(fabs(result[i] - sums->values[i] / sums->weights) < 1e-5);
    return count;
}

#endif
