#include "src/check/batch.h"
#include "src/check/operation.h"
#include "src/check/options.h"

/* Each out is followed by its lse. */
enum { OUT_A, LSE_A, OUT_B, LSE_B, OUT, LSE, TENSORS };

static portile_status check_shapes(const ptl_view *x)
{
    for (int i = OUT_A; i < TENSORS; i += 2) {
        if (x[i].rank < 2)
            return ptl_fail(PORTILE_INVALID, "%s is %s; it must end in (tokens, width)", x[i].name,
                            PTL_SHAPE_OF(&x[i]));
        PTL_TRY(ptl_check_lse(&x[i + 1], &x[i]));
    }
    for (int i = OUT_A; i < OUT; i += 2) {
        if (ptl_rows_of(&x[i]) != ptl_rows_of(&x[OUT]) ||
            ptl_cols_of(&x[i]) != ptl_cols_of(&x[OUT]))
            return ptl_refuse_pair(&x[i], &x[OUT], "their tokens and widths must match");
        PTL_TRY(ptl_check_batch(&x[i], &x[OUT]));
    }
    return PORTILE_OK;
}

portile_status portile_merge_attention(portile_device *device, const portile_tensor *out_a,
                                       const portile_tensor *lse_a, const portile_tensor *out_b,
                                       const portile_tensor *lse_b, const portile_tensor *out,
                                       const portile_tensor *lse,
                                       const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    portile_elementwise_options known = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    const ptl_operand operands[TENSORS] = {{"out_a", out_a, PTL_READ | PTL_IN_PLACE},
                                           {"lse_a", lse_a, PTL_READ | PTL_IN_PLACE},
                                           {"out_b", out_b, PTL_READ | PTL_IN_PLACE},
                                           {"lse_b", lse_b, PTL_READ | PTL_IN_PLACE},
                                           {"out", out, PTL_WRITTEN | PTL_IN_PLACE},
                                           {"lse", lse, PTL_WRITTEN | PTL_IN_PLACE | PTL_OPTIONAL}};
    ptl_view x[TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, TENSORS, x));
    PTL_TRY(check_shapes(x));
    PTL_TRY(ptl_check_call(device, x, TENSORS, known.events));
    if (x[OUT].count == 0 && x[LSE].count == 0)
        return ptl_skip(device, known.events);

    ptl_merge_attention problem = {.rows = ptl_rows_of(&x[OUT]), .cols = ptl_cols_of(&x[OUT])};
    ptl_matrix *const matrices[TENSORS] = {&problem.out_a, &problem.lse_a, &problem.out_b,
                                           &problem.lse_b, &problem.out,   &problem.lse};
    ptl_batched batched[TENSORS];
    for (int i = OUT_A; i < TENSORS; i++) {
        if (i % 2 == LSE_A)
            x[i] = ptl_as_column(&x[i]);
        *matrices[i] = ptl_matrix_of(&x[i]);
        batched[i] = (ptl_batched){&x[i], matrices[i]};
    }
    problem.batch = ptl_merge_batch(&x[OUT], batched, TENSORS);
    return device->backend->merge_attention(device->state, &problem, known.events);
}
