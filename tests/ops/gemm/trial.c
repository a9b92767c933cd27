#include "trial.h"

#include "cl/gemm/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static sweep_layout layout_of(const gemm_case *spec)
{
    return (sweep_layout){spec->block, spec->mask, spec->one_head_layout};
}

static void describe_layout(sweep_text *text, const gemm_case *spec)
{
    sweep_append_layout(text, layout_of(spec));
    sweep_append(text, "%s%s%s%s%s", spec->trans_a ? ", trans_a" : "",
                 spec->trans_b ? ", trans_b" : "", spec->trans_c ? ", trans_c" : "",
                 spec->gradients & D_A ? ", d_a" : "", spec->gradients & D_B ? ", d_b" : "");
}

static void describe_forced(sweep_text *text, const ptl_forced *forced)
{
    const ptl_tile *tile = &forced->tile;
    if (tile->unit)
        sweep_append(text, ", %s tile %dx%dx%d in parts of %dx%d", tile->unit, tile->m, tile->n,
                     tile->k, tile->warp_m, tile->warp_n);
    if (forced->splits)
        sweep_append(text, ", %d splits", forced->splits);
    if (forced->pieces)
        sweep_append(text, ", %d pieces", forced->pieces);
    if (forced->scales_operands)
        sweep_append(text, ", scaled");
    if (forced->tiles_per_launch)
        sweep_append(text, ", %d tiles a launch", forced->tiles_per_launch);
    if (forced->terms_per_launch)
        sweep_append(text, ", %d terms a launch", forced->terms_per_launch);
}

static void describe_epilogue(sweep_text *text, const gemm_case *spec)
{
    static const char *const biases[] = {
        "", "each column", "each row", "each column of each matrix", "each element", "all at once"};
    static const char *const activations[] = {"", ", relu", ", gelu", ", gelu_tanh", ", silu"};
    if (spec->scale.given)
        sweep_append(text, ", alpha %g, beta %g", spec->scale.alpha, spec->scale.beta);
    if (spec->bias)
        sweep_append(text, ", %s bias for %s", portile_dtype_name(spec->bias_dtype),
                     biases[spec->bias]);
    sweep_append_form(text, "bias", spec->bias_form);
    sweep_append(text, "%s", activations[spec->activation]);
}

static sweep_text describe(const gemm_case *spec)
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
                                         "late-whole-range",
                                         "half-zero",
                                         "small-terms",
                                         "constant",
                                         "cancelled",
                                         "tail",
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
    describe_epilogue(&text, spec);
    if (spec->chunks)
        sweep_append(&text, ", %d chunks", spec->chunks);
    describe_forced(&text, &spec->forced);
    return text;
}

static const op_record *record_of(const gemm_case *spec)
{
    if (spec->block)
        return spec->gradients ? &op_blocksparse_matmul_backward : &op_blocksparse_matmul;
    return spec->operation == MATMUL ? &op_matmul : &op_k_cross_mm;
}

static void set_options(op_call *call, const gemm_case *spec)
{
    static const portile_blocksparse_mode modes[] = {
        [SDD] = PORTILE_SDD, [DSD] = PORTILE_DSD, [DDS] = PORTILE_DDS};
    const gemm_scale *scale = &spec->scale;
    if (spec->operation == MATMUL) {
        call->options.matmul.alpha = scale->alpha;
        call->options.matmul.beta = scale->beta;
        call->options.matmul.precision = spec->precision;
        call->options.matmul.activation = spec->activation;
        call->omits_options = !scale->given && !spec->precision && !spec->bias && !spec->activation;
    } else if (spec->operation == K_CROSS_MM) {
        call->options.k_cross_mm.beta = scale->beta;
        call->options.k_cross_mm.precision = spec->precision;
    } else {
        portile_blocksparse_matmul_options *options = &call->options.blocksparse_matmul;
        options->alpha = scale->alpha;
        options->beta = scale->beta;
        options->precision = spec->precision;
        options->trans_a = spec->trans_a;
        options->trans_b = spec->trans_b;
        options->trans_c = spec->trans_c;
        call->mode = modes[spec->operation];
    }
}

/* One that sums over those who shared its input must be f32. */
static bool make_gradient(sweep_attempt *attempt, const gemm_case *spec, int tensor,
                          sweep_matrices input)
{
    const bool is_shared =
        input.batch.sizes[0] < spec->batch.sizes[0] || input.batch.sizes[1] < spec->batch.sizes[1];
    return sweep_make_matrices(attempt, tensor, is_shared ? F32 : spec->c_dtype,
                               spec->gradient_form, input);
}

/* Without the leading axes that it may leave out. */
static bool make_bias(sweep_attempt *attempt, const gemm_case *spec, sweep_matrices c)
{
    sweep_matrices bias = c;
    if (spec->bias != EACH_ELEMENT && spec->bias != EACH_COLUMN_OF_EACH_MATRIX)
        bias.batch = (op_shape)NO_AXES;
    bias.rows = spec->bias == EACH_ROW || spec->bias == EACH_ELEMENT ? c.rows : 1;
    bias.cols = spec->bias == EACH_ROW ? 1 : c.cols;
    bias.lacks |= spec->bias == EACH_COLUMN ? OP_LACKS_ROWS : 0;
    bias.lacks |= spec->bias == ALL_AT_ONCE ? OP_LACKS_ROWS | OP_LACKS_COLS : 0;
    return sweep_make_matrices(attempt, GEMM_BIAS, spec->bias_dtype, spec->bias_form, bias);
}

static int64_t rows_of_c(const gemm_case *spec)
{
    return spec->operation == K_CROSS_MM ? spec->m * (spec->m - 1) / 2 : spec->m;
}

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const gemm_case *spec = given;
    const sweep_matrices a = {sweep_shape_or(spec->a_batch, spec->batch), spec->m, spec->k,
                              spec->a_is_1d ? OP_LACKS_ROWS : 0};
    const sweep_matrices b = {sweep_shape_or(spec->b_batch, spec->batch), spec->k, spec->n,
                              spec->b_is_1d ? OP_LACKS_COLS : 0};
    const sweep_matrices c = {spec->batch, rows_of_c(spec), spec->n, a.lacks | b.lacks};
    set_options(&attempt->call, spec);
    const bool made =
        sweep_make_matrices(attempt, GEMM_A, spec->dtype, spec->a, a) &&
        sweep_make_matrices(attempt, GEMM_B, spec->dtype, spec->b, b) &&
        sweep_make_matrices(attempt, GEMM_C, spec->gradients ? spec->dtype : spec->c_dtype, spec->c,
                            c) &&
        (!spec->bias || make_bias(attempt, spec, c)) &&
        (!(spec->gradients & D_A) || make_gradient(attempt, spec, GEMM_D_A, a)) &&
        (!(spec->gradients & D_B) || make_gradient(attempt, spec, GEMM_D_B, b));
    if (made)
        gemm_fill(attempt, spec);
    return made;
}

static portile_tensor rows_of(const portile_tensor *view, int64_t start, int64_t end)
{
    portile_tensor rows = *view;
    rows.offset += start * view->strides[view->rank - 2];
    rows.shape[view->rank - 2] = end - start;
    return rows;
}

static portile_status run_in_chunks(const op_call *whole, const void *given)
{
    const gemm_case *spec = given;
    op_call call = *whole;
    portile_status status = PORTILE_OK;
    for (int chunk = 0; chunk < spec->chunks && status == PORTILE_OK; chunk++) {
        for (int input = GEMM_A; input <= GEMM_B; input++)
            call.tensors[input] = rows_of(&whole->tensors[input], spec->k * chunk / spec->chunks,
                                          spec->k * (chunk + 1) / spec->chunks);
        status = op_run(&call);
        call.options.k_cross_mm.beta = 1;
    }
    return status;
}

static bool suits_pipeline(const gemm_case *spec)
{
    const ptl_tile *tile = &spec->forced.tile;
    /* A batch of narrow matrices may become groups of columns, which TMA can't reach. */
    const int64_t narrow = spec->m < spec->n ? spec->m : spec->n;
    const bool may_be_grouped = op_shape_count(&spec->batch) > 1 && (narrow == 8 || narrow == 16);
    if (!spec->block)
        return !spec->workspace_bytes && !may_be_grouped;
    return spec->block >= 16 && !gemm_is_for_dense(tile) && spec->block <= tile->m &&
           spec->block <= tile->n && ((spec->a | spec->b) & ANY_ALIGN) == ALIGN_16 &&
           (spec->a & spec->b & ALIGN_16);
}

/* A unit that may flush subnormals declines ieee. */
static bool is_left_to_fma(const sweep_context *context, const gemm_case *spec)
{
    return sweep_may_flush_bf16(context) && spec->dtype == PORTILE_BF16 &&
           spec->precision == PORTILE_PRECISION_IEEE;
}

/* AMX would flush such terms, so it may leave them to avx512. */
static bool may_underflow_in_bf16(const gemm_case *spec)
{
    return spec->dtype == PORTILE_BF16 && gemm_has_tiny_terms(spec->values);
}

static bool can_be_split(const gemm_case *spec)
{
    return (spec->dtype == PORTILE_F32 || spec->operation == K_CROSS_MM) &&
           spec->precision != PORTILE_PRECISION_IEEE &&
           spec->k / (spec->chunks ? spec->chunks : 1) >= SHORTEST_SPLIT_SUM;
}

/* What the kernel's name must have beside its unit, or NULL. */
static const char *expected_form(const sweep_context *context, const gemm_case *spec)
{
    const ptl_forced *forced = &spec->forced;
    if (gemm_is_of_form(&forced->tile, "-split") && can_be_split(spec))
        return "in parts";
    if (gemm_is_of_form(&forced->tile, "-pairs") && can_be_split(spec) &&
        spec->operation == K_CROSS_MM && !spec->workspace_bytes)
        return "in parts packed";
    if (gemm_is_of_form(&forced->tile, "-narrow") && can_be_split(spec) &&
        spec->dtype == PORTILE_BF16 && spec->m <= 32)
        return "128x64x64 in parts";
    const bool may_be_scaled =
        !spec->activation || spec->scale.beta == 0 || spec->precision == TF32;
    if (forced->scales_operands && may_be_scaled &&
        (context->kind == HALF_UNIT || context->kind == PIPELINED_UNIT))
        return "scaled";
    const bool cuts = forced->pieces && forced->tile.unit && context->kind == PIPELINED_UNIT;
    return cuts && !spec->block && (spec->a & spec->b & ANY_ALIGN) == ALIGN_16 ? "in pieces" : NULL;
}

/* Where the tile isn't forced, AMX and Hopper's units take only what they are faster at. */
static bool must_run_on_unit(const sweep_context *context, const gemm_case *spec)
{
    const bool is_forced = spec->forced.tile.unit != NULL;
    const bool is_half = spec->dtype != PORTILE_F32 && spec->operation != K_CROSS_MM;
    if (expected_form(context, spec))
        return true;
    if (gemm_is_further_form(&spec->forced.tile))
        return false;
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
        return is_forced && spec->operation != K_CROSS_MM && can_be_split(spec);
    }
    return true;
}

/* A fallback to a plainer unit would give right results and leave this one untested. */
static bool check_unit(const sweep_attempt *attempt, const gemm_case *spec)
{
    sweep_context *context = attempt->context;
    const char *kernel = attempt->kernel.text;
    char ran[sizeof context->unit];
    (void)snprintf(ran, sizeof ran, "%.*s", (int)strcspn(kernel, " "), kernel);
    if (op_elements(&attempt->call.tensors[GEMM_C]) == 0)
        return strcmp(ran, "none") == 0 || sweep_fail(context, "no kernel should run");
    const char *form = expected_form(context, spec);
    if (form && !strstr(kernel, form))
        return sweep_fail(context, "the kernel should be %s", form);
    if (spec->on_gpus && !sweep_is_host(context) && !ptl_cl_is_cpu_tile(&context->tiles[0]))
        return strstr(kernel, spec->on_gpus) == kernel ||
               sweep_fail(context, "the kernel should be %s", spec->on_gpus);
    if (!sweep_is_host(context) && strstr(kernel, " vector"))
        return (!spec->forced.tile.unit && !spec->forced.splits) ||
               sweep_fail(context, "a forced tile or split should be used");
    if (is_left_to_fma(context, spec))
        return strcmp(ran, "fma") == 0 || sweep_fail(context, "the unit should be fma");
    if (must_run_on_unit(context, spec))
        return strcmp(ran, context->unit) == 0 ||
               sweep_fail(context, "the unit should be %s", context->unit);
    return spec->dtype == PORTILE_F32 || spec->operation == K_CROSS_MM ||
           context->kind == AMX_UNIT || sweep_kind_of_unit(ran) != PLAIN_UNIT ||
           sweep_fail(context, "a 16-bit GEMM should run on a matrix unit");
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    const gemm_case *spec = given;
    return (spec->gradients || check_unit(attempt, spec)) &&
           (spec->against_clblast ? gemm_verify_with_clblast(attempt, spec)
                                  : gemm_verify(attempt, spec, NULL));
}

static int64_t work_of(const gemm_case *spec)
{
    const int64_t rows = rows_of_c(spec);
    const int64_t elements = (spec->m + spec->n) * spec->k + rows * spec->n;
    return op_shape_count(&spec->batch) * (spec->gradients ? 4 : 1) *
           (rows * spec->n * spec->k + SWEEP_WORK_PER_ELEMENT * elements);
}

void gemm_run_case(sweep_context *context, const gemm_case *given)
{
    gemm_case spec = *given;
    if (!spec.c_dtype)
        spec.c_dtype = spec.operation == K_CROSS_MM ? PORTILE_F32 : spec.dtype;
    if (!spec.bias_dtype)
        spec.bias_dtype = spec.dtype;
    if (!spec.scale.given)
        spec.scale.alpha = 1;
    if (spec.block && !spec.batch.given)
        spec.batch = (op_shape){true, 2, {1, 1}};
    if (context->request->unit && !must_run_on_unit(context, &spec))
        return;
    sweep_run_trial(context, &(sweep_trial){.op = record_of(&spec),
                                            .spec = &spec,
                                            .prepare = prepare,
                                            .run = spec.chunks ? run_in_chunks : NULL,
                                            .verify = verify,
                                            .description = describe(&spec),
                                            .layout = layout_of(&spec),
                                            .forced = spec.forced,
                                            .work = work_of(&spec),
                                            .workspace_bytes = spec.workspace_bytes,
                                            .repeat = spec.repeat,
                                            .ignores_workspace = spec.gradients != 0});
}

bool gemm_enter_form(const sweep_context *context, int form, bool has_pairs, sweep_context *in_form)
{
    static const char *const forms[GEMM_FORMS] = {"split", "pairs", "narrow"};
    char name[sizeof context->unit + 8];
    (void)snprintf(name, sizeof name, "%s-%s", context->unit, forms[form]);
    *in_form = *context;
    in_form->kind = SPLITTING_UNIT;
    in_form->tile_count = 0;
    ptl_tile tiles[PTL_MAX_TILES];
    const int count = form && !has_pairs ? 0 : ptl_list_tiles(context->device, tiles);
    for (int i = 0; i < count; i++)
        if (strcmp(tiles[i].unit, name) == 0)
            in_form->tiles[in_form->tile_count++] = tiles[i];
    return in_form->tile_count > 0;
}

void gemm_run_cases(sweep_context *context, const gemm_case *cases, int count)
{
    for (int i = 0; i < count; i++) {
        for (int dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++) {
            gemm_case spec = cases[i];
            if (spec.dtype && spec.dtype != dtype)
                continue;
            spec.dtype = dtype;
            if (!sweep_owns(context, (int)spec.operation * 3 + dtype))
                continue;
            gemm_run_case(context, &spec);
            /* Hopper's pipeline can't carry sums between launches, so the planner passed it over.
             */
            if (context->kind == PIPELINED_UNIT && spec.forced.terms_per_launch)
                continue;
            /* Left to themselves, these units pass most small cases on. */
            if (context->kind != PLAIN_UNIT && context->kind != HALF_UNIT) {
                spec.forced.tile = context->tiles[0];
                gemm_run_case(context, &spec);
            }
            for (int form = 0; can_be_split(&spec) && form < GEMM_FORMS; form++) {
                sweep_context in_form;
                if (!gemm_enter_form(context, form, spec.operation == K_CROSS_MM, &in_form))
                    continue;
                spec.forced.tile = in_form.tiles[0];
                gemm_run_case(&in_form, &spec);
            }
        }
    }
}
