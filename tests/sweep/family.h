/* A family is the cases that share one compiled program: a tile, a type, the operands' order in
 * memory and, on a matrix unit, their alignment. Sizes, scales and the output's type are free, so
 * a family runs many cases, while families cover their choices only pair by pair: each
 * costs seconds of compiling. */
#ifndef SWEEP_FAMILY_H
#define SWEEP_FAMILY_H

#include "product.h"

typedef struct sweep_family {
    int order; /* from 0 up to the plan's `orders`; the operation says what it means */
    int round; /* how often that order has come up before */
    ptl_tile tile;
    portile_dtype dtype;
    sweep_form alignment; /* PACKED where each case may choose */
} sweep_family;

typedef struct sweep_plan {
    int orders;
    bool is_dense; /* has four orders, a bit for each transposed operand, and gets more families */
    bool has_pairs;
    /* Runs the operation's cases, each through sweep_run_in_family(). */
    void (*run)(sweep_context *context, const sweep_family *family);
} sweep_plan;

void sweep_run_families(sweep_context *context, const sweep_plan *plan);

/* Gives the case the family's tile, type and alignment. */
void sweep_run_in_family(sweep_context *context, const sweep_family *family,
                         const sweep_product *product);

/* In a family's table, a size may be one of these, which stand for sizes around the tile's. */
enum { BELOW = -1, AT = -2, ABOVE = -3, TWICE = -4, SEVERAL = -5 };

int64_t sweep_size_around(int64_t size, int tile_size);

/* A case for each block-sparse mode and transposition. The layout is `rows` by `cols` blocks as the
 * product sees it, and `other` is the length of the axis that it doesn't cover. */
typedef struct sweep_sparse_case {
    int64_t rows, cols, other;
    sweep_product rest;
} sweep_sparse_case;

/* An order is 8 times the mode's number, plus 1, 2 and 4 for trans_a, trans_b and trans_c. */
enum { SPARSE_ORDERS = 3 * 8 };

sweep_product sweep_sparse_product(const sweep_sparse_case *entry, int order, const ptl_tile *tile);

#endif
