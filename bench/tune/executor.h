/* What the search asks of a device, and the answers. Both are plain data, as they cross from one
 * process to another. wire.c must know of each pointer in them. */
#ifndef BENCH_TUNE_EXECUTOR_H
#define BENCH_TUNE_EXECUTOR_H

#include "bench/harness/cases.h"
#include "bench/harness/timing.h"
#include "cl/gemm/tuning/format.h"
#include "cl/gemm/tuning/space.h"

enum { MAX_RACERS = 3, MAX_NEIGHBOURS = 16 };

typedef enum question {
    ASK_DEVICE,
    ASK_SURVEY,  /* a workload's class and candidates */
    ASK_COMPILE, /* only fills the disk cache */
    ASK_SCREEN,  /* a quick time, and three shapes against f64 */
    ASK_RACE,    /* alternating rounds, with a sample of each result checked */
    ASK_CHECK    /* those shapes and harder ones */
} question;

typedef struct request {
    question asked;
    bench_case subject;
    ptl_cl_class products;
    ptl_cl_choice choices[MAX_RACERS];
    int choice_count;
} request;

typedef enum verdict {
    ANSWERED,
    UNFIT,  /* the work is too large, or the tile doesn't build or serve it */
    FAULTY, /* a wrong result, a failed call, a crash or a hang */
    LATE    /* the deadline came first */
} verdict;

typedef struct device_facts {
    portile_device_info info;
    char line[PTL_CL_TUNING_LINE_SIZE];
    double mhz;
} device_facts;

typedef struct survey {
    ptl_cl_class products;
    ptl_cl_choice own;   /* what the model chooses, spelt out */
    ptl_cl_tuned stored; /* with no unit if the file has no entry */
    bool can_split;
    double flops;
    ptl_cl_space candidates;               /* those that serve it, likeliest first */
    bench_case neighbours[MAX_NEIGHBOURS]; /* the other workloads in its class */
    int neighbour_count;
} survey;

typedef struct race_times {
    int rounds;
    double ms[MAX_RACERS][MAX_ROUNDS]; /* each racer's, rising */
} race_times;

typedef struct reply {
    verdict status;
    char note[NOTE_SIZE]; /* why it isn't ANSWERED */
    union {
        device_facts device;
        survey found;
        struct {
            double ms;
            int slices;
        } screened;
        race_times race;
    };
} reply;

/* Times are in seconds. The tests put an executor with made-up timings in place of worker_pool.c's.
 */
typedef struct executor executor;
struct executor {
    double (*now)(void);
    void (*ask)(executor *self, const request *asked, double deadline, reply *answer);
    /* Takes up to `batch` requests of ASK_COMPILE at once. */
    void (*compile)(executor *self, const request *asked, int count, double deadline);
    int batch;
};

#endif
