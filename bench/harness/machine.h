/* The host, as far as it bears on timings. Nothing here identifies it or its user. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

typedef struct machine {
    char cpu[256];
    int cpu_count;
    char os[256];
    char portile_version[32];
    char date[32]; /* ISO 8601, in UTC */
} machine;

void machine_describe(machine *host);

#endif
