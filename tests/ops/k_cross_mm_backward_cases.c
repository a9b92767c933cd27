/* The cases for k_cross_mm's gradients, which have Taylor attention's programs and bounds. */
#include "k_cross_mm_backward.h"
#include "taylor_trial.h"

#include <inttypes.h>

enum { FULL_CHECK_TERMS = 2000000 }; /* a larger case is checked on sampled tokens */

/* Zero is each field's default. */
typedef struct cross_case {
    const char *name;
    int64_t n, d, dv;
    int64_t workspace_bytes;
    op_shape batch, k_batch, v_batch;
    portile_dtype dtype, out_dtype;
    portile_precision precision;
    sweep_form k, v, d_out, gradients;
    int tiles_per_launch;
    int absent;       /* CROSS_D_K or CROSS_D_V */
    float mean;       /* of all inputs */
    float gains[3];   /* of k, v and d_out, if they are not 0 */
    float first_gain; /* of k's first column, if it is not 0 */
    char nan_in;      /* 'k', 'v' or 'g' for d_out: two thirds down its first matrix */
    bool is_infinite; /* in place of that NaN */
    bool repeat;
} cross_case;

static int64_t pairs_of(const cross_case *spec)
{
    return spec->d * (spec->d - 1) / 2;
}

static bool make_input(sweep_attempt *attempt, const cross_case *spec, int tensor, sweep_form form,
                       sweep_matrices shape)
{
    const portile_dtype dtype = tensor == CROSS_D_OUT ? F32 : spec->dtype;
    shape.batch = sweep_shape_or(shape.batch, spec->batch);
    if (!sweep_make_matrices(attempt, tensor, dtype, form, shape))
        return false;
    sweep_tensor *input = &attempt->tensors[tensor];
    const float gain = spec->gains[tensor] != 0 ? spec->gains[tensor] : 1;
    for (sweep_cursor at = sweep_first(&input->view); at.left > 0; sweep_next(&at))
        sweep_store(dtype, input->before, at.offset,
                    gain * (spec->mean + sweep_random_normal(&attempt->random)));
    if (tensor == CROSS_K && spec->first_gain != 0) {
        const op_matrix first = op_matrix_of(&attempt->call, tensor, tensor, 0);
        for (int64_t row = 0; row < shape.rows; row++)
            sweep_set(&first, row, 0, spec->first_gain * op_read(&first, row, 0));
    }
    if (spec->nan_in == "kvg"[tensor] && op_shape_count(&shape.batch) > 0) {
        const op_matrix first = op_matrix_of(&attempt->call, tensor, tensor, 0);
        sweep_set(&first, 2 * shape.rows / 3, shape.cols - 1, spec->is_infinite ? INFINITY : NAN);
    }
    return true;
}

static bool make_gradient(sweep_attempt *attempt, const cross_case *spec, int tensor, int64_t cols)
{
    return spec->absent == tensor ||
           sweep_make_matrices(attempt, tensor, spec->out_dtype, spec->gradients,
                               (sweep_matrices){spec->batch, spec->n, cols, 0});
}

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const cross_case *spec = given;
    attempt->call.options.k_cross_mm.precision = spec->precision;
    attempt->call.omits_options = !spec->precision;
    return make_input(attempt, spec, CROSS_K, spec->k,
                      (sweep_matrices){spec->k_batch, spec->n, spec->d, 0}) &&
           make_input(attempt, spec, CROSS_V, spec->v,
                      (sweep_matrices){spec->v_batch, spec->n, spec->dv, 0}) &&
           make_input(attempt, spec, CROSS_D_OUT, spec->d_out,
                      (sweep_matrices){spec->batch, pairs_of(spec), spec->dv, 0}) &&
           make_gradient(attempt, spec, CROSS_D_K, spec->d) &&
           make_gradient(attempt, spec, CROSS_D_V, spec->dv);
}

/* A NaN in a token's k may reach all of its d_k, even the element that doesn't depend on it. */
static bool judge_d_k_of_nan(sweep_element *at)
{
    const op_matrix k = op_matrix_of(&at->attempt->call, CROSS_K, CROSS_D_OUT, at->batch);
    return isnan(at->actual) && !isfinite(op_read(&k, at->row, at->col));
}

typedef struct verdict {
    const cross_case *spec;
    int output;
} verdict;

static bool judge(sweep_element *at, void *user)
{
    const verdict *of = user;
    if ((of->spec->is_infinite && !isfinite(at->exact.value) && !isfinite(at->actual)) ||
        (of->output == CROSS_D_K && judge_d_k_of_nan(at)))
        return true;
    at->exact.slack *= taylor_error_of(at->attempt, of->spec->dtype, at->dtype) / TAYLOR_ERROR;
    return sweep_is_within_bound(at);
}

static bool verify_output(sweep_attempt *attempt, const cross_case *spec, int output)
{
    const int64_t batches = op_shape_count(&spec->batch);
    const int64_t rows = 1 + FULL_CHECK_TERMS / (batches * pairs_of(spec) * spec->dv + 1);
    const op_lines cols = {.count = output == CROSS_D_K ? spec->d : spec->dv};
    sweep_random random = {(uint64_t)output};
    for (int64_t batch = 0; batch < batches; batch++) {
        for (int64_t n = 0; n < spec->n; n++) {
            const bool is_checked = spec->nan_in || n == 0 || n == spec->n - 1 ||
                                    sweep_random_below(&random, spec->n) < rows;
            const op_region token = {output, batch, {1, n, NULL}, cols};
            if (is_checked && !sweep_judge_region(attempt, &token, judge, &(verdict){spec, output}))
                return false;
        }
    }
    return spec->nan_in || sweep_has_no_nan(attempt, output);
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    const cross_case *spec = given;
    const bool has_work = op_shape_count(&spec->batch) * spec->n * pairs_of(spec) * spec->dv > 0;
    return (!has_work || taylor_ran_on_unit(attempt, "k_cross backward",
                                            spec->precision == PORTILE_PRECISION_IEEE)) &&
           (spec->absent == CROSS_D_K || verify_output(attempt, spec, CROSS_D_K)) &&
           (spec->absent == CROSS_D_V || verify_output(attempt, spec, CROSS_D_V));
}

static sweep_text describe(const cross_case *spec)
{
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(&text, "k_cross_mm backward %s to %s N=%" PRId64 " d=%" PRId64 " dv=%" PRId64,
                 portile_dtype_name(spec->dtype), portile_dtype_name(spec->out_dtype), spec->n,
                 spec->d, spec->dv);
    sweep_append_batch(&text, "batch", &spec->batch);
    sweep_append_batch(&text, "k's batch", &spec->k_batch);
    sweep_append_batch(&text, "v's batch", &spec->v_batch);
    sweep_append_form(&text, "k", spec->k);
    sweep_append_form(&text, "v", spec->v);
    sweep_append_form(&text, "d_out", spec->d_out);
    sweep_append_form(&text, "gradients", spec->gradients);
    if (spec->absent)
        sweep_append(&text, ", no %s", op_k_cross_mm_backward.tensors[spec->absent].name);
    if (spec->nan_in)
        sweep_append(&text, ", %s in %.*s", spec->is_infinite ? "an Inf" : "a NaN",
                     spec->nan_in == 'g' ? 5 : 1, spec->nan_in == 'g' ? "d_out" : &spec->nan_in);
    return text;
}

static void run_case(sweep_context *context, const cross_case *spec)
{
    const int64_t work = 2 * op_shape_count(&spec->batch) * (spec->n + 32) *
                         taylor_features(spec->d) * (spec->dv + 16);
    sweep_run_trial(context, &(sweep_trial){.op = &op_k_cross_mm_backward,
                                            .spec = spec,
                                            .prepare = prepare,
                                            .verify = verify,
                                            .forced.tiles_per_launch = spec->tiles_per_launch,
                                            .description = describe(spec),
                                            .work = work,
                                            .workspace_bytes = spec->workspace_bytes,
                                            .repeat = spec->repeat});
}

#define SIZES(tokens, width, columns) .n = (tokens), .d = (width), .dv = (columns)
#define GAINS(...) .gains = {__VA_ARGS__}, .out_dtype = F32
#define EVERY_FORM(form) .k = (form), .v = (form), .d_out = (form), .gradients = (form)

static const cross_case cases[] = {
    {NULL, SIZES(130, 16, 64), .batch = SHAPE(2)},
    {"no pairs", SIZES(20, 0, 5)},
    {"no pairs", SIZES(20, 1, 5), .nan_in = 'k'},
    {"no pairs", SIZES(20, 1, 5), .nan_in = 'v'},
    {NULL, SIZES(1, 2, 1)},
    {NULL, SIZES(15, 5, 63)},
    {NULL, SIZES(16, 16, 130)},
    {NULL, SIZES(17, 17, 65)},
    {NULL, SIZES(128, 32, 16), .repeat = true},
    {NULL, SIZES(33, 33, 64)},
    {NULL, SIZES(127, 64, 65)},
    {NULL, SIZES(32, 65, 1)},
    {NULL, SIZES(129, 128, 16)},
    {NULL, SIZES(31, 256, 3)},
    {NULL, SIZES(1025, 128, 128)},
    {"no tokens", SIZES(0, 16, 5)},
    {"no columns", SIZES(20, 16, 0)},
    {"no heads", SIZES(20, 16, 5), .batch = SHAPE(2, 0)},
    {"many heads", SIZES(3, 4, 5), .batch = SHAPE(300)},
    {NULL, SIZES(40, ANY_WIDTH, 70), .absent = CROSS_D_K},
    {NULL, SIZES(40, ANY_WIDTH, 70), .absent = CROSS_D_V},
    {NULL, SIZES(40, ANY_WIDTH, 24), .batch = SHAPE(2, 3), EVERY_FORM(HEADS_INSIDE)},
    {NULL, SIZES(40, ANY_WIDTH, 20), EVERY_FORM(TRANSPOSED)},
    {NULL, SIZES(40, ANY_WIDTH, 20), .batch = SHAPE(2), EVERY_FORM(STEPPED | REVERSED)},
    {NULL, SIZES(37, ANY_WIDTH, 11), EVERY_FORM(UNFENCED)},
    {NULL, SIZES(40, 16, 64), .k = ALIGN_2, .v = ALIGN_4, .d_out = ALIGN_8, .gradients = ALIGN_2},
    {NULL, SIZES(40, 7, 11), .batch = SHAPE(2, 3), .k_batch = SHAPE(2, 1), .v_batch = SHAPE(3)},
    {"a large mean", SIZES(40, 64, 200), .mean = 3, .out_dtype = F32},
    {"a large mean", SIZES(20, 256, 8), .mean = 3, .out_dtype = F32},
    {"products that overflow f16", SIZES(40, 16, 8), .mean = 1000, .out_dtype = F32},
    /* Values whose bf16 parts miss their last bits, and others that magnify them. */
    {"a tiny d_out", SIZES(140, ANY_WIDTH, 70), .batch = SHAPE(2), GAINS(1e6f, 1e10f, 1e-37f)},
    {"a tiny d_out and 16-bit results", SIZES(40, 16, 8), .gains = {1e6f, 1e10f, 1e-38f},
     .out_dtype = BF16},
    {"tiny values", SIZES(40, 20, 6), GAINS(1, 1e-37f, 1e25f), .d_out = TRANSPOSED},
    {"tiny pair products", SIZES(40, 5, 6), GAINS(1e-18f, 1, 1e25f)},
    {"a tiny d_out and unlike keys", SIZES(40, 2, 6), GAINS(1e-10f, 1e10f, 1e-37f),
     .first_gain = 1e30f, .absent = CROSS_D_K},
    {"ieee", SIZES(40, 16, 20), .precision = PORTILE_PRECISION_IEEE},
    {NULL, SIZES(40, 5, 6), .batch = SHAPE(2), .nan_in = 'k'},
    {NULL, SIZES(40, 5, 6), .batch = SHAPE(2), .nan_in = 'v'},
    {NULL, SIZES(40, 5, 6), .batch = SHAPE(2), .nan_in = 'g'},
    {NULL, SIZES(40, 16, 6), .nan_in = 'k', .is_infinite = true},
    {NULL, SIZES(40, 16, 6), .nan_in = 'v', .is_infinite = true},
    {NULL, SIZES(40, 16, 6), .nan_in = 'g', .is_infinite = true},
    {"rounds", SIZES(600, 5, 6), .batch = SHAPE(3), .tiles_per_launch = 2},
    {"rounds of heads", SIZES(20, 32, 64), .batch = SHAPE(50), .workspace_bytes = LEAST_WORKSPACE},
};

static void sweep(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(cases); i++) {
        const taylor_offer offer = {i,
                                    cases[i].d,
                                    cases[i].k | cases[i].v,
                                    .tokens = cases[i].n,
                                    .needs_f32_result = cases[i].out_dtype == F32,
                                    .needs_range = cases[i].gains[0] != 0};
        taylor_choice choices[TAYLOR_MOST_CHOICES];
        const int count = taylor_choose(context, offer, choices);
        for (const taylor_choice *choice = choices; choice < choices + count; choice++) {
            cross_case spec = cases[i];
            spec.dtype = choice->dtype;
            spec.d = choice->d;
            taylor_fit_values(choice->rows, &spec.dv, &spec.v);
            const bool is_f32 =
                choice->result ? choice->result == F32_RESULT : (i + spec.dtype) % 2;
            if (!spec.out_dtype)
                spec.out_dtype = is_f32 ? F32 : F16 + i / 2 % 2;
            run_case(context, &spec);
        }
    }
}

static void generate(generator *g)
{
    draw_room(g, 1 << 14);
    cross_case spec = {.name = g->name, .repeat = g->repeat};
    spec.dtype = draw_kernel_dtype(g);
    spec.out_dtype = draw_dtype(g);
    spec.batch = draw_batch(g, PORTILE_MAX_RANK - 2);
    spec.k_batch = draw_broadcast(g, &spec.batch);
    spec.v_batch = draw_broadcast(g, &spec.batch);
    spec.d = draw_length(g, g->spares_kernels ? 16 : 70);
    g->room = 1 + g->room / (1 + spec.d / 4);
    draw_lengths(g, (int64_t *[]){&spec.n, &spec.dv}, (int64_t[]){600, 140}, 2);
    spec.k = draw_form(g, OP_INPUT);
    spec.v = draw_form(g, OP_INPUT) | (g->spares_kernels ? STEPPED : PACKED);
    spec.d_out = draw_form(g, OP_INPUT);
    spec.gradients = draw_form(g, OP_OUTPUT);
    spec.absent = draw_chance(g, 3) ? CROSS_D_K + (int)draw_below(g, 2) : 0;
    if (draw_chance(g, 3)) {
        spec.nan_in = "kvg"[draw_below(g, 3)];
        spec.is_infinite = draw_chance(g, 3);
    }
    run_case(g->context, &spec);
}

static void contend(sweep_context *context, int seed)
{
    if (sweep_is_host(context))
        run_case(context, &(cross_case){SIZES(300 + seed, 16, 8), .dtype = F32, .out_dtype = F32});
}

const op_group k_cross_mm_backward_group = {"k_cross_mm-backward", sweep, generate, 1, contend};
