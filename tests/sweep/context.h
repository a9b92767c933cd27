/* What each group of cases is given: an open device in one variant, and a way to report. */
#ifndef SWEEP_CONTEXT_H
#define SWEEP_CONTEXT_H

#include "sweep.h"

#include "src/hooks.h"

#include <stdbool.h>

#define SWEEP_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define SWEEP_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

typedef struct sweep_text {
    char text[768];
} sweep_text;

/* Cuts off what doesn't fit. */
SWEEP_PRINTF(2) void sweep_append(sweep_text *text, const char *format, ...);
uint64_t sweep_hash(const void *data, size_t bytes);

typedef enum sweep_unit_kind {
    PLAIN_UNIT,     /* runs every GEMM */
    HALF_UNIT,      /* runs f16 and bf16 but no pairs, and loads differently at each alignment */
    PIPELINED_UNIT, /* the same, but needs an aligned copy, and blocks that fit its tile */
    AMX_UNIT,       /* runs f16, bf16 and pairs of bf16, unless ieee is asked */
    SPLITTING_UNIT  /* runs f32 and pairs, from SHORTEST_SPLIT_SUM terms on, unless ieee is asked */
} sweep_unit_kind;

#define SHORTEST_SPLIT_SUM 128

typedef struct sweep_context {
    const sweep_request *request;
    const char *group;
    char variant[96];
    char unit[32];
    sweep_unit_kind kind;
    bool gpu_configuration; /* forced on an OpenCL CPU device */
    portile_device *device;
    portile_device_info info;
    ptl_tile tiles[PTL_MAX_TILES]; /* those of `unit` */
    int tile_count;
    sweep_text reason; /* why the current case failed */
} sweep_context;

bool sweep_is_host(const sweep_context *context);
bool sweep_is_oclgrind(const sweep_context *context);
/* An OpenCL device that runs on the CPU takes about a second for each kernel. */
bool sweep_compiles_slowly(const sweep_context *context);
/* AMD's and Intel's matrix units may take bf16's subnormals as zero. */
bool sweep_may_flush_bf16(const sweep_context *context);
sweep_unit_kind sweep_kind_of_unit(const char *unit);

/* Whether this part runs the cases with this key. Cases that share a program share a key. */
bool sweep_owns(const sweep_context *context, int key);

/* Replaces the device's overrides, but keeps it in the variant's configuration. */
void sweep_force(const sweep_context *context, portile_device *device, ptl_forced forced);

/* Another device in the same variant; 0 leaves an option at its default. NULL after a failure. */
portile_device *sweep_open(sweep_context *context, int threads, int64_t workspace_bytes);

/* Sets the tiles from the device. */
bool sweep_find_tiles(sweep_context *context);

/* These record the reason for a failure, and return whether the case may go on. */
#define sweep_fail(context, ...) (sweep_append(&(context)->reason, __VA_ARGS__), false)
#define sweep_has_memory(context, has) ((has) || sweep_fail(context, "the host is out of memory"))
bool sweep_succeeded(sweep_context *context, portile_status status);

/* Ends a case. */
void sweep_report(sweep_context *context, const char *description, bool passed);
void sweep_skip(sweep_context *context, const char *description, const char *reason);

/* Skips the case, and says so, if `work` is above the request's limit. Every group asks. */
bool sweep_skips_work(sweep_context *context, const char *description, int64_t work);

/* The groups that belong to no record. */
void sweep_clblast(sweep_context *context);
void sweep_far_offsets(sweep_context *context);
void sweep_refusals(sweep_context *context);
void sweep_tuned(sweep_context *context);

/* A part of far-offsets, whose buffer has 2^32 elements of 16 bits and this many more. */
enum { SWEEP_FAR_SPARE = 8192 };
void attention_sweep_far(sweep_context *context, portile_buffer *buffer);

#endif
