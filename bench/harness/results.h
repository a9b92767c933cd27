/* Benchmark results in memory: what the JSON holds, fresh or stored. */
#ifndef BENCH_RESULTS_H
#define BENCH_RESULTS_H

#include "machine.h"

#include <stdbool.h>
#include <stddef.h>

enum { RESULTS_SCHEMA = 1, NOTE_SIZE = 512 };

typedef enum outcome {
    OUTCOME_OK,
    OUTCOME_INACCURATE, /* a peer's result is recognisable, but outside Portile's bound */
    OUTCOME_WRONG,
    OUTCOME_FAILED,  /* a call returned an error */
    OUTCOME_REFUSED, /* the implementation doesn't do this work */
    OUTCOME_MISSING, /* the peer isn't installed */
    OUTCOME_SKIPPED  /* it doesn't fit, or the device doesn't open */
} outcome;

typedef struct result {
    char workload[128];
    char size[16]; /* "full" or "small" */
    char device[128];
    char implementation[128];
    char precision[32]; /* what was asked of every implementation in the case */
    /* What really ran, which is the workload itself only if same_work. */
    char operation[64];
    char shape[256];
    char dtype[32];
    bool same_work;
    double flops, bytes;
    bool moves_memory; /* only in fresh rows: the table shows its rate in bytes */

    outcome status;
    char kernel[256];
    char note[NOTE_SIZE];
    double ms, ms_min, ms_max, rel_error; /* NaN if not measured */
    int rounds, calls;

    /* Only in stored rows, which may come from a later release. */
    char status_name[64];
    char other_fields[NOTE_SIZE]; /* such as: watts=310, clock="fixed" */
} result;

typedef struct device_record {
    char name[128];
    char kind[16];
    char description[256];
    char driver[256];
    char units[128];
    double compute_units, memory_bytes;
    char other_fields[NOTE_SIZE];
} device_record;

typedef struct peer_record {
    char name[128];
    char device[128];
    outcome status;
    char status_name[64]; /* only if stored */
    char version[256];
    char note[NOTE_SIZE];
} peer_record;

typedef struct results {
    machine host;
    char other_fields[NOTE_SIZE]; /* of the host */
    device_record *devices;
    size_t device_count;
    peer_record *peers;
    size_t peer_count;
    result *rows;
    size_t row_count;
} results;

const char *outcome_name(outcome status);
/* A name from a later release reads as OUTCOME_SKIPPED, which is never compared. */
outcome outcome_from_name(const char *name);

/* Each returns a zeroed record, valid until the next of its kind is added. */
device_record *results_add_device(results *all);
peer_record *results_add_peer(results *all);
result *results_add_row(results *all);
void results_free(results *all);

bool result_is_ours(const result *row);
/* A row says so in its kernel's name. */
bool result_is_tuned(const result *row);
/* Whether the row has a time that is worth comparing. */
bool result_is_timed(const result *row);
/* For two rows of one file: whether they were in the same case. */
bool results_ran_side_by_side(const result *one, const result *other);
/* The same workload, operation, shape, type and precision, by whatever implementation. */
bool results_did_identical_work(const result *one, const result *other);
/* A peer's time over Portile's in the same case; NaN for Portile, or without both times. */
double result_ratio(const results *all, const result *row);

#endif
