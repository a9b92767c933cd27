#include "operands.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void describe_layout(sweep_text *text, const gemm_case *spec)
{
    sweep_append_layout(text, spec->block, spec->mask, spec->one_head_layout);
    sweep_append(text, "%s%s%s%s%s", spec->trans_a ? ", trans_a" : "",
                 spec->trans_b ? ", trans_b" : "", spec->trans_c ? ", trans_c" : "",
                 spec->gradients & D_A ? ", d_a" : "", spec->gradients & D_B ? ", d_b" : "");
}

static void describe_forced(sweep_text *text, const ptl_forced *forced)
{
    const ptl_tile *tile = &forced->tile;
    if (tile->unit)
        sweep_append(text, ", tile %dx%dx%d in parts of %dx%d", tile->m, tile->n, tile->k,
                     tile->warp_m, tile->warp_n);
    if (forced->splits)
        sweep_append(text, ", %d splits", forced->splits);
    if (forced->tiles_per_launch)
        sweep_append(text, ", %d tiles a launch", forced->tiles_per_launch);
}

sweep_text sweep_describe_product(const gemm_case *spec)
{
    static const char *const operations[] = {"matmul", "sdd", "dsd", "dds", "k_cross_mm"};
    static const char *const precisions[] = {"", ", ieee", ", tf32"};
    static const char *const values[] = {"normal",
                                         "integer",
                                         "non-finite",
                                         "large",
                                         "tiny",
                                         "wide-range",
                                         "cancelling",
                                         "near-max",
                                         "at-max",
                                         "overflowing",
                                         "near-min",
                                         "vanishing",
                                         "tiny-and-non-finite",
                                         "whole-range",
                                         "constant",
                                         "sprinkled"};
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(&text, "%s %s to %s ", operations[spec->operation],
                 portile_dtype_name(spec->dtype), portile_dtype_name(spec->c_dtype));
    sweep_append(&text,
                 spec->operation == K_CROSS_MM ? "d=%" PRId64 " dv=%" PRId64 " N=%" PRId64
                                               : "M=%" PRId64 " N=%" PRId64 " K=%" PRId64,
                 spec->m, spec->n, spec->k);
    sweep_append_batch(&text, "batch", &spec->batch);
    sweep_append_batch(&text, "a's batch", &spec->a_batch);
    sweep_append_batch(&text, "b's batch", &spec->b_batch);
    if (spec->block)
        describe_layout(&text, spec);
    sweep_append(&text, "%s%s", spec->a_is_1d ? ", a 1-D" : "", spec->b_is_1d ? ", b 1-D" : "");
    sweep_append_form(&text, "a", spec->a);
    sweep_append_form(&text, "b", spec->b);
    sweep_append_form(&text, "c", spec->c);
    sweep_append_form(&text, "gradients", spec->gradient_form);
    sweep_append(&text, ", %s values%s", values[spec->values], precisions[spec->precision]);
    if (spec->scale.given)
        sweep_append(&text, ", alpha %g, beta %g", spec->scale.alpha, spec->scale.beta);
    if (spec->chunks)
        sweep_append(&text, ", %d chunks", spec->chunks);
    describe_forced(&text, &spec->forced);
    return text;
}

static portile_status call_matmul(portile_device *device, const sweep_operands *operands)
{
    const gemm_case *spec = operands->spec;
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.alpha = spec->scale.alpha;
    options.beta = spec->scale.beta;
    options.precision = spec->precision;
    const bool defaults = !spec->scale.given && spec->precision == PORTILE_PRECISION_DEFAULT;
    return portile_matmul(device, &operands->a.tensor.view, &operands->b.tensor.view,
                          &operands->c.tensor.view, defaults ? NULL : &options);
}

static portile_status call_blocksparse(portile_device *device, const sweep_operands *operands)
{
    static const portile_blocksparse_mode modes[] = {
        [SDD] = PORTILE_SDD, [DSD] = PORTILE_DSD, [DDS] = PORTILE_DDS};
    const gemm_case *spec = operands->spec;
    portile_blocksparse_matmul_options options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    options.alpha = spec->scale.alpha;
    options.beta = spec->scale.beta;
    options.precision = spec->precision;
    options.trans_a = spec->trans_a;
    options.trans_b = spec->trans_b;
    options.trans_c = spec->trans_c;
    if (spec->gradients)
        return portile_blocksparse_matmul_backward(
            device, operands->layout.handle, modes[spec->operation], &operands->a.tensor.view,
            &operands->b.tensor.view, &operands->c.tensor.view,
            spec->gradients & D_A ? &operands->d_a.tensor.view : NULL,
            spec->gradients & D_B ? &operands->d_b.tensor.view : NULL, &options);
    return portile_blocksparse_matmul(device, operands->layout.handle, modes[spec->operation],
                                      &operands->a.tensor.view, &operands->b.tensor.view,
                                      &operands->c.tensor.view, &options);
}

static portile_tensor rows_of(const portile_tensor *view, int64_t start, int64_t end)
{
    portile_tensor rows = *view;
    rows.offset += start * view->strides[view->rank - 2];
    rows.shape[view->rank - 2] = end - start;
    return rows;
}

static portile_status call_k_cross_mm(portile_device *device, const sweep_operands *operands)
{
    const gemm_case *spec = operands->spec;
    const int chunks = spec->chunks ? spec->chunks : 1;
    portile_k_cross_mm_options options = PORTILE_K_CROSS_MM_OPTIONS_INIT;
    options.precision = spec->precision;
    portile_status status = PORTILE_OK;
    for (int chunk = 0; chunk < chunks && status == PORTILE_OK; chunk++) {
        const int64_t start = spec->k * chunk / chunks;
        const int64_t end = spec->k * (chunk + 1) / chunks;
        const portile_tensor k = rows_of(&operands->a.tensor.view, start, end);
        const portile_tensor v = rows_of(&operands->b.tensor.view, start, end);
        options.beta = chunk == 0 ? spec->scale.beta : 1;
        status = portile_k_cross_mm(device, &k, &v, &operands->c.tensor.view, &options);
    }
    return status;
}

static bool suits_pipeline(const gemm_case *spec)
{
    const ptl_tile *tile = &spec->forced.tile;
    if (!spec->block)
        return !spec->workspace_bytes;
    return spec->block >= 16 && spec->block <= tile->m && spec->block <= tile->n &&
           ((spec->a | spec->b) & ANY_ALIGN) == ALIGN_16 && (spec->a & spec->b & ALIGN_16);
}

/* AMD's and Intel's units may flush bf16's subnormals, so they decline ieee. */
static bool is_left_to_fma(const sweep_context *context, const gemm_case *spec)
{
    return context->kind == HALF_UNIT && strcmp(context->unit, "mma") != 0 &&
           spec->dtype == PORTILE_BF16 && spec->precision == PORTILE_PRECISION_IEEE;
}

/* AMX would flush such terms, so it may leave them to avx512. */
static bool may_underflow_in_bf16(const gemm_case *spec)
{
    return spec->dtype == PORTILE_BF16 &&
           (spec->values == TINY_AND_NON_FINITE || spec->values == WHOLE_RANGE);
}

/* Where the tile isn't forced, AMX and Hopper's units take only what they are faster at. */
static bool must_run_on_unit(const sweep_context *context, const gemm_case *spec)
{
    const bool is_forced = spec->forced.tile.unit != NULL;
    const bool is_half = spec->dtype != PORTILE_F32 && spec->operation != K_CROSS_MM;
    switch (context->kind) {
    case PLAIN_UNIT:
        return true;
    case HALF_UNIT:
        return is_half && !is_left_to_fma(context, spec);
    case PIPELINED_UNIT:
        return is_forced && is_half && spec->k > 0 && suits_pipeline(spec);
    case AMX_UNIT:
        return is_forced && (is_half || spec->dtype == PORTILE_BF16) && spec->k > 0 &&
               spec->precision != PORTILE_PRECISION_IEEE && !may_underflow_in_bf16(spec);
    case SPLITTING_UNIT:
        return is_forced && !is_half && spec->precision != PORTILE_PRECISION_IEEE &&
               spec->k / (spec->chunks ? spec->chunks : 1) >= SHORTEST_SPLIT_SUM;
    }
    return true;
}

/* A fallback to a plainer unit would give right results and leave this one untested. */
static bool check_unit(sweep_context *context, const sweep_operands *operands, const char *kernel)
{
    const gemm_case *spec = operands->spec;
    char ran[sizeof context->unit];
    (void)snprintf(ran, sizeof ran, "%.*s", (int)strcspn(kernel, " "), kernel);
    if (sweep_first(&operands->c.tensor.view).left == 0)
        return strcmp(ran, "none") == 0 || sweep_fail(context, "no kernel should run");
    if (is_left_to_fma(context, spec))
        return strcmp(ran, "fma") == 0 || sweep_fail(context, "the unit should be fma");
    if (must_run_on_unit(context, spec))
        return strcmp(ran, context->unit) == 0 ||
               sweep_fail(context, "the unit should be %s", context->unit);
    return spec->dtype == PORTILE_F32 || spec->operation == K_CROSS_MM ||
           context->kind == AMX_UNIT || sweep_kind_of_unit(ran) != PLAIN_UNIT ||
           sweep_fail(context, "a 16-bit product should run on a matrix unit");
}

static bool compute(sweep_attempt *attempt, sweep_operands *operands)
{
    sweep_context *context = attempt->context;
    portile_device *device = attempt->device;
    const gemm_case *spec = operands->spec;
    sweep_force(context, device, spec->forced);
    portile_status status;
    if (spec->operation == MATMUL)
        status = call_matmul(device, operands);
    else if (spec->operation == K_CROSS_MM)
        status = call_k_cross_mm(device, operands);
    else
        status = call_blocksparse(device, operands);
    const bool ran = sweep_called(attempt, status);
    sweep_force(context, device, (ptl_forced){0});
    return ran && (spec->gradients || check_unit(context, operands, attempt->kernel.text)) &&
           sweep_download_all(attempt, SWEEP_TENSORS_OF(operands));
}

static bool verify(sweep_context *context, portile_device *device, const sweep_operands *operands)
{
    if (operands->spec->gradients)
        return sweep_verify_gradients(context, operands);
    if (!operands->spec->against_clblast)
        return sweep_verify_product(context, operands, NULL);
    void *peer = malloc((size_t)portile_buffer_size(operands->c.tensor.view.buffer));
    if (!peer)
        return sweep_fail(context, "the host is out of memory");
    const bool passed = sweep_run_clblast(context, device, operands, peer) &&
                        sweep_verify_product(context, operands, peer);
    free(peer);
    return passed;
}

static bool passes(sweep_attempt *attempt, const void *spec)
{
    sweep_operands operands;
    const bool passed =
        sweep_operands_make(attempt, spec, &operands) && compute(attempt, &operands) &&
        (attempt->is_repeat || verify(attempt->context, attempt->device, &operands));
    sweep_operands_free(&operands);
    return passed;
}

static int64_t work_of(const gemm_case *spec)
{
    const int64_t rows = spec->operation == K_CROSS_MM ? spec->m * (spec->m - 1) / 2 : spec->m;
    const int64_t elements = (spec->m + spec->n) * spec->k + rows * spec->n;
    return sweep_shape_count(&spec->batch) * (spec->gradients ? 4 : 1) *
           (rows * spec->n * spec->k + SWEEP_WORK_PER_ELEMENT * elements);
}

void gemm_run_case(sweep_context *context, const gemm_case *product)
{
    gemm_case spec = *product;
    if (!spec.c_dtype)
        spec.c_dtype = spec.operation == K_CROSS_MM ? PORTILE_F32 : spec.dtype;
    if (!spec.scale.given)
        spec.scale.alpha = 1;
    if (spec.block && !spec.batch.given)
        spec.batch = (sweep_shape){true, 2, {1, 1}};
    if (context->request->unit && !must_run_on_unit(context, &spec))
        return;
    sweep_run_trial(context, &(sweep_trial){.spec = &spec,
                                            .passes = passes,
                                            .description = sweep_describe_product(&spec),
                                            .work = work_of(&spec),
                                            .workspace_bytes = spec.workspace_bytes,
                                            .repeat = spec.repeat,
                                            .ignores_workspace = spec.gradients != 0});
}

void gemm_run_cases(sweep_context *context, const gemm_case *products, int count)
{
    for (int i = 0; i < count; i++) {
        for (int dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++) {
            gemm_case spec = products[i];
            if (spec.dtype && spec.dtype != dtype)
                continue;
            spec.dtype = dtype;
            if (!sweep_owns(context, (int)spec.operation * 3 + dtype))
                continue;
            gemm_run_case(context, &spec);
            /* Left to themselves, these units pass most small cases on. */
            if (context->kind != PLAIN_UNIT && context->kind != HALF_UNIT) {
                spec.forced.tile = context->tiles[0];
                gemm_run_case(context, &spec);
            }
        }
    }
}
