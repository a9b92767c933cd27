/* Something that can be timed: Portile, or a peer. A new peer is one file in this folder and one
 * entry in the list in implementation.c. */
#ifndef BENCH_IMPLEMENTATION_H
#define BENCH_IMPLEMENTATION_H

#include "bench/cli/cli.h"
#include "bench/harness/results.h"
#include "bench/harness/target.h"
#include "bench/harness/work.h"

typedef struct implementation implementation;

/* An implementation, opened on one device. */
typedef struct runner {
    const implementation *code;
    const target *where;
    outcome availability;
    char version[256];
    char caveat[NOTE_SIZE]; /* what must be said wherever its figures are */
    char note[NOTE_SIZE];   /* why the latest outcome wasn't OUTCOME_OK */
    void *state;            /* the implementation's own */
} runner;

/* Work with its operands in a runner's memory. Each operand holds several sets, end to end. */
typedef struct job {
    work task;
    op_call call; /* its views are of the first set, and have no buffers */
    int64_t sets;
    int64_t set_stride[OP_MAX_TENSORS]; /* in elements */
    void *memory[OP_MAX_TENSORS];
    void *tables[OP_MAX_TENSORS]; /* on the host: one set of each table or bool mask */
    void *prepared;               /* the implementation's own */
} job;

/* Where a runner keeps its operands. Copies block. */
typedef struct storage {
    outcome (*allocate)(runner *self, int64_t bytes, void **memory);
    void (*release)(void *memory);
    outcome (*write)(runner *self, void *memory, int64_t offset, const void *data, int64_t bytes);
    outcome (*read)(runner *self, void *memory, int64_t offset, void *data, int64_t bytes);
} storage;

/* Entries marked "optional" may be NULL. */
struct implementation {
    const char *name;
    bool multiplies; /* a peer that has the dense product */
    const storage *memory;

    /* Peers only: whether it can run on this device's hardware. */
    bool (*serves)(const target *where);
    /* Peers only, and optional: whether it does exactly this add. */
    bool (*adds)(const work *task);
    /* Peers only: sets the version and any caveat, or returns OUTCOME_MISSING. */
    outcome (*open)(runner *self);
    void (*close)(runner *self);                           /* optional */
    outcome (*accepts)(runner *self, portile_dtype dtype); /* optional; else it takes all */

    outcome (*prepare)(runner *self, job *current); /* optional, and not timed */
    void (*discard)(job *current);                  /* optional; undoes prepare() */
    /* May return before the work is done. */
    outcome (*call)(runner *self, const job *current, int64_t set);
    outcome (*wait)(runner *self);
    /* What the latest call ran. */
    const char *(*kernel)(const job *current);
};

extern const implementation implementation_portile;
extern const implementation implementation_clblast;
extern const implementation implementation_cblas;
extern const implementation implementation_cublas;
extern const implementation implementation_bare_kernel;

enum { IMPLEMENTATION_COUNT = 5 };
/* Portile is first. */
extern const implementation *const implementations[IMPLEMENTATION_COUNT];

/* Portile's own buffers and wait, for peers that share its device. */
extern const storage portile_storage;
outcome wait_for_portile_device(runner *self);

/* Sets the runner's note, and evaluates to `status`. */
#define explain(self, status, ...) (SET_TEXT((self)->note, __VA_ARGS__), (status))

/* A job that has no memory yet. */
job job_of(const work *task, const op_pattern *blocks);

/* Where a set of an operand starts, in elements and in bytes. */
int64_t job_offset(const job *current, int which, int64_t set);
int64_t job_byte_offset(const job *current, int which, int64_t set);

#endif
