#include "operands.h"

static bool make_layout(sweep_attempt *attempt, sweep_operands *operands)
{
    const gemm_case *spec = operands->spec;
    sweep_matrix *sparse = spec->operation == DSD ? &operands->a : &operands->b;
    if (spec->operation == SDD)
        sparse = &operands->c;
    sparse->layout = &operands->layout;
    operands->layout = (sweep_layout){
        .block = spec->block,
        .mask = spec->mask,
        .has_one_head = spec->one_head_layout,
        .heads = spec->batch.sizes[1],
        .block_rows = (sparse->transposed ? sparse->cols : sparse->rows) / spec->block,
        .block_cols = (sparse->transposed ? sparse->rows : sparse->cols) / spec->block};
    return sweep_layout_make(attempt, &operands->layout);
}

/* One that sums over those who shared its input must be f32. */
static bool make_gradient(sweep_attempt *attempt, const gemm_case *spec, const sweep_matrix *input,
                          sweep_matrix *gradient)
{
    const bool is_shared = input->batch.sizes[0] < spec->batch.sizes[0] ||
                           input->batch.sizes[1] < spec->batch.sizes[1];
    *gradient = *input;
    return sweep_matrix_make(attempt, is_shared ? F32 : spec->c_dtype, spec->gradient_form,
                             SWEEP_OUTPUT, gradient);
}

static bool make_results(sweep_attempt *attempt, sweep_operands *operands)
{
    const gemm_case *spec = operands->spec;
    if (!spec->gradients)
        return sweep_matrix_make(attempt, spec->c_dtype, spec->c, SWEEP_OUTPUT, &operands->c);
    return sweep_matrix_make(attempt, spec->dtype, spec->c, SWEEP_INPUT, &operands->c) &&
           (!(spec->gradients & D_A) ||
            make_gradient(attempt, spec, &operands->a, &operands->d_a)) &&
           (!(spec->gradients & D_B) || make_gradient(attempt, spec, &operands->b, &operands->d_b));
}

bool sweep_operands_make(sweep_attempt *attempt, const gemm_case *spec, sweep_operands *operands)
{
    const bool pairs = spec->operation == K_CROSS_MM;
    *operands = (sweep_operands){
        .spec = spec,
        .a = {.batch = spec->a_batch.given ? spec->a_batch : spec->batch,
              .rows = spec->m,
              .cols = spec->k,
              .transposed = spec->trans_a || pairs,
              .lacks_rows = spec->a_is_1d},
        .b = {.batch = spec->b_batch.given ? spec->b_batch : spec->batch,
              .rows = spec->k,
              .cols = spec->n,
              .transposed = spec->trans_b,
              .lacks_cols = spec->b_is_1d},
        .c = {.batch = spec->batch,
              .rows = pairs ? spec->m * (spec->m - 1) / 2 : spec->m,
              .cols = spec->n,
              .transposed = spec->trans_c,
              .lacks_rows = spec->a_is_1d,
              .lacks_cols = spec->b_is_1d},
    };
    if ((spec->block && !make_layout(attempt, operands)) ||
        !sweep_matrix_make(attempt, spec->dtype, spec->a, SWEEP_INPUT, &operands->a) ||
        !sweep_matrix_make(attempt, spec->dtype, spec->b, SWEEP_INPUT, &operands->b) ||
        !make_results(attempt, operands))
        return false;
    sweep_fill_operands(operands, &attempt->random);
    return sweep_upload_all(attempt, SWEEP_TENSORS_OF(operands));
}

void sweep_operands_free(sweep_operands *operands)
{
    sweep_free_all(SWEEP_TENSORS_OF(operands));
    sweep_layout_free(&operands->layout);
}
