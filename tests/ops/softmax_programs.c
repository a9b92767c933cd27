#include "cl/softmax/config.h"
#include "programs.h"

static void add_softmax_with(const op_target *target, const ptl_cl_softmax_traits *traits)
{
    char name[64];
    (void)snprintf(name, sizeof name, "softmax_%s_%s_%d",
                   traits->is_backward ? "backward" : "forward", traits->block ? "sparse" : "dense",
                   (int)traits->longest_row);
    const ptl_cl_limits limits = {target->hardware.max_items, target->has_mma, false};
    ptl_cl_softmax_traits usual = *traits;
    usual.has_moderate_scale = true;
    ptl_cl_softmax_config config;
    target->add(target, ptl_cl_softmax_spec(&target->hardware, &limits, usual, &config), name);
}

/* Each direction and form of row, with types, lengths, alignment and relative logits in turn. */
static void add_softmax(const op_target *target)
{
    static const int lengths[] = {1024, 64, 65536};
    for (int turn = 0; turn < 12; turn++) {
        const portile_dtype dtype = PORTILE_F32 + (turn + turn / 3 + 1) % 3;
        const ptl_cl_softmax_traits traits = {.is_backward = turn / 6,
                                              .block = turn / 3 % 2 ? 8 << turn % 5 : 0,
                                              .is_packed = turn != 7 && turn != 4,
                                              .is_aligned = turn % 3 != 2 && turn != 7 && turn != 4,
                                              .longest_row = lengths[turn % 3],
                                              .a = dtype,
                                              .gradient = dtype,
                                              .out = dtype,
                                              .relative =
                                                  turn == 4 || turn == 5 || turn == 10 ? dtype : 0};
        add_softmax_with(target, &traits);
    }
}

/* A length for each staged kernel, and for each size of kernel with a fringe. */
static void add_contiguous_softmax(const op_target *target)
{
    static const int lengths[2][10] = {{3, 4, 7, 15, 49, 128, 1023, 16001, 50257},
                                       {7, 49, 128, 1023, 16001, 50257}};
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        for (int turn = 0; lengths[is_backward][turn]; turn++) {
            const int length = lengths[is_backward][turn];
            const portile_dtype dtype = PORTILE_F32 + (turn + 1) % 3;
            add_softmax_with(target, &(ptl_cl_softmax_traits){.is_backward = is_backward,
                                                              .is_packed = true,
                                                              .is_aligned = length % 4 == 0,
                                                              .is_in_step = true,
                                                              .is_contiguous = true,
                                                              .longest_row = length,
                                                              .a = dtype,
                                                              .gradient = dtype,
                                                              .out = dtype});
        }
    }
}

static void add_relative_sums(const op_target *target)
{
    for (int turn = 0; turn < 4; turn++) {
        const ptl_cl_relative_traits traits = {turn / 2, turn % 2, PORTILE_F32 + turn % 3,
                                               PORTILE_F32 + (turn + 1) % 3};
        char name[64];
        (void)snprintf(name, sizeof name, "softmax_relative_%s_%s",
                       traits.is_sparse ? "sparse" : "dense",
                       traits.shares_rows ? "rows" : "batch");
        target->add(target, ptl_cl_relative_spec(&traits), name);
    }
}

void softmax_programs(const op_target *target)
{
    add_softmax(target);
    add_contiguous_softmax(target);
    add_relative_sums(target);
}
