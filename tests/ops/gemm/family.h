/* A family is the cases that share one compiled program: a tile, a type, the operands' order in
 * memory and, on a matrix unit, their alignment. Sizes, scales and the output's type are free, so
 * a family runs many cases, while families cover their choices only pair by pair: each
 * costs seconds of compiling. */
#ifndef OPS_GEMM_FAMILY_H
#define OPS_GEMM_FAMILY_H

#include "trial.h"

typedef struct gemm_family {
    int order; /* from 0 up to the plan's `orders`; the operation says what it means */
    int round; /* how often that order has come up before */
    ptl_tile tile;
    portile_dtype dtype;
    sweep_form alignment; /* PACKED where each case may choose */
} gemm_family;

typedef struct gemm_families {
    int orders;
    bool is_dense; /* has four orders, a bit for each transposed operand, and gets more families */
    bool has_pairs;
    /* Runs the operation's cases, each through gemm_run_in_family(). */
    void (*run)(sweep_context *context, const gemm_family *family);
} gemm_families;

void gemm_run_families(sweep_context *context, const gemm_families *plan);

/* Gives the case the family's tile, type and alignment. */
void gemm_run_in_family(sweep_context *context, const gemm_family *family, const gemm_case *given);

/* In a family's table, a size may be one of these, which stand for sizes around the tile's. */
enum { BELOW = -1, AT = -2, ABOVE = -3, TWICE = -4, SEVERAL = -5 };

int64_t gemm_size_around(int64_t size, int tile_size);

/* Runs a case of a dense family in that family's order, with its sizes around m, n and k. */
void gemm_run_around(sweep_context *context, const gemm_family *family, const gemm_case *given,
                     int m, int n, int k);

/* A case for each block-sparse mode and transposition. The layout is `rows` by `cols` blocks as the
 * product sees it, and `other` is the length of the axis that it doesn't cover. */
typedef struct gemm_sparse_case {
    int64_t rows, cols, other;
    gemm_case rest;
} gemm_sparse_case;

/* An order is 8 times the mode's number, plus 1, 2 and 4 for trans_a, trans_b and trans_c. */
enum { SPARSE_ORDERS = 3 * 8 };

gemm_case gemm_sparse_case_of(const gemm_sparse_case *entry, int order, const ptl_tile *tile);

#endif
