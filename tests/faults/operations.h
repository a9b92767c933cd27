/* A call of each operation, along each path that needs something of the host or the driver. */
#ifndef FAULTS_OPERATIONS_H
#define FAULTS_OPERATIONS_H

#include <portile/portile.h>

#include <stdbool.h>

enum { MOST_TENSORS = 5 };

typedef struct operands {
    portile_device *device;
    portile_layout *layout;
    portile_tensor x[MOST_TENSORS];
    const portile_cl_events *events;
} operands;

typedef struct operation {
    const char *name;
    portile_status (*call)(const operands *of);
    portile_dtype dtype;
    int64_t shapes[MOST_TENSORS][4]; /* then all 0 */
    const char *on_hopper;           /* words of its kernel's name there */
    int block;                       /* of a layout of 2 x 2 x 2 blocks, of which 6 are stored */
    bool is_large;                   /* too much arithmetic to repeat on "cpu" */
} operation;

/* Ends with one that has no name. */
extern const operation operations[];

#endif
