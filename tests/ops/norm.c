/* The records of rms_norm and layer_norm, with their reference. */
#include "cl/norm/norm.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

enum { X, WEIGHT, BIAS };

/* The bound of docs/api.md. */
#define RELATIVE_ERROR 2e-6
#define UNDERFLOW_ERROR 1e-33

static portile_status rms_norm(const op_call *call, const void *options)
{
    return portile_rms_norm(call->device, &call->tensors[X], op_tensor(call, WEIGHT),
                            &call->tensors[WEIGHT + 1], options);
}

static portile_status layer_norm(const op_call *call, const void *options)
{
    return portile_layer_norm(call->device, &call->tensors[X], op_tensor(call, WEIGHT),
                              op_tensor(call, BIAS), &call->tensors[BIAS + 1], options);
}

typedef struct moments {
    double pivot, mean; /* the mean is that of the distances from the pivot */
    double variance;
} moments;

static moments moments_of(const op_matrix *x, int64_t row, bool is_centred)
{
    moments found = {.pivot = is_centred ? op_read(x, row, 0) : 0};
    for (int64_t col = 0; is_centred && col < x->cols; col++)
        found.mean += op_read(x, row, col) - found.pivot;
    found.mean /= (double)x->cols;
    for (int64_t col = 0; col < x->cols; col++) {
        const double distance = op_read(x, row, col) - found.pivot - found.mean;
        found.variance += distance * distance;
    }
    found.variance /= (double)x->cols;
    return found;
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const bool is_centred = call->op == &op_layer_norm;
    const bool has_weight = op_tensor(call, WEIGHT);
    const bool has_bias = is_centred && op_tensor(call, BIAS);
    const op_matrix x = op_matrix_of(call, X, region->output, region->batch);
    const op_matrix weights =
        op_matrix_of(call, has_weight ? WEIGHT : X, region->output, region->batch);
    const op_matrix biases = op_matrix_of(call, has_bias ? BIAS : X, region->output, region->batch);
    for (int64_t i = 0; i < region->rows.count; i++) {
        const int64_t row = op_line(&region->rows, i);
        const moments all = moments_of(&x, row, is_centred);
        const double factor = 1 / sqrt(all.variance + call->options.rms_norm.eps);
        const double spread = is_centred ? sqrt(all.variance) * factor : 0;
        for (int64_t j = 0; j < region->cols.count; j++, exact++) {
            const int64_t col = op_line(&region->cols, j);
            const double normal = (op_read(&x, row, col) - all.pivot - all.mean) * factor;
            const double weight = has_weight ? op_read(&weights, row, col) : 1;
            const double bias = has_bias ? op_read(&biases, row, col) : 0;
            exact->value = normal * weight + bias;
            exact->slack = RELATIVE_ERROR * ((fabs(normal) + spread) * fabs(weight) + fabs(bias)) +
                           UNDERFLOW_ERROR * (1 + fabs(weight));
        }
    }
    return true;
}

static void draft(drafter *d)
{
    d->call->options.rms_norm.eps = draft_scale(d);
    for (int i = 0; i < op_tensor_count(d->call->op); i++) {
        const bool is_optional = d->call->op->tensors[i].is_optional;
        if (!is_optional || fuzz_below(d->input, 2))
            draft_matrices(d, i, is_optional && !draft_is_rare(d) ? 1 : d->m, d->n);
    }
}

#define HUGE_ROWS {OP_HUGE(1024), 1024}

static const op_example rms_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, {10}, SAMPLE_ROWS}, .values = {-300, 2, -2},
     .tolerance = 1e-6f},
    {"rms_norm", FOR_FAULTS, .shapes = {{64, 2048}, {2048}, {64, 2048}}, .on_hopper = "rms_norm"},
    {"rms_norm", FOR_HUGE_TENSORS, .shapes = {HUGE_ROWS, {1024}, HUGE_ROWS}},
    {0},
};

/* A row of equal values gives its bias. */
static const op_example layer_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, {10}, {10}, SAMPLE_ROWS},
     .values = {3, 2, 5, 5}},
    {"layer_norm of a sliced row", FOR_FAULTS, .shapes = {{100000}, {0}, {0}, {100000}},
     .on_hopper = "layer_norm"},
    {"layer_norm of a sliced row", FOR_ALLOCATIONS, .shapes = {{100000}, {0}, {0}, {100000}}},
    {0},
};

static void make_eps_negative(op_call *call, int tensor)
{
    (void)tensor;
    call->options.rms_norm.eps = -2;
}

static void make_eps_nan(op_call *call, int tensor)
{
    (void)tensor;
    call->options.rms_norm.eps = NAN;
}

static const op_refusal refusals[] = {
    {"a table's type", "all", DTYPE, PORTILE_I32, .words = {"i32"}},
    REFUSES_SCALARS("x out"),
    {"mismatched widths", "all", COLS, 9, .words = {"9", "10"}},
    {"a row that would broadcast", "x", COLS, 1, .words = {"1", "10"}},
    {"batches that don't broadcast", "x out", FIRST_LENGTH, 3, .words = {"3", "2"}},
    {"a negative eps", .spoil = make_eps_negative, .words = {"eps", "-2"}},
    {"an eps of NaN", .spoil = make_eps_nan, .words = {"eps", "nan"}},
    REFUSES_RESERVED(rms_norm),
    {0},
};

static void programs(const op_target *target)
{
    const int rms = ROW_KIND(PORTILE_BF16, PORTILE_BF16, 0, PORTILE_BF16);
    const int halves = ROW_KIND(PORTILE_BF16, PORTILE_BF16, PORTILE_BF16, PORTILE_BF16);
    const int layer = ROW_KIND(PORTILE_F32, PORTILE_F32, PORTILE_F32, PORTILE_F32);
    row_programs(target, ptl_cl_norm_spec, "rms_norm", (ptl_cl_row_traits){rms, .cols = 2048});
    row_programs(target, ptl_cl_norm_spec, "layer_norm",
                 (ptl_cl_row_traits){layer | PTL_CL_KIND_FLAG, .cols = 2048});
    row_programs(target, ptl_cl_norm_spec, "half_layer_norm",
                 (ptl_cl_row_traits){halves | PTL_CL_KIND_FLAG, .cols = 2048});
    row_programs(target, ptl_cl_norm_spec, "long_layer_norm",
                 (ptl_cl_row_traits){layer | PTL_CL_KIND_FLAG, .cols = 65536});
}

extern const op_group norm_group;

const op_record op_rms_norm = {
    .name = "portile_rms_norm",
    .tensors = {{"x", .role = OP_INPUT},
                {"weight", OP_INPUT, .is_optional = true},
                {"out", .role = OP_OUTPUT, .in_place = 1 << X}},
    .defaults.rms_norm = PORTILE_RMS_NORM_OPTIONS_INIT,
    .run = rms_norm,
    .reference = reference,
    .flops = op_count_outputs,
    .examples = rms_examples,
    .refusals = refusals,
    .group = &norm_group,
    .draft = draft,
    .programs = programs,
};

const op_record op_layer_norm = {
    .name = "portile_layer_norm",
    .tensors = {{"x", .role = OP_INPUT},
                {"weight", OP_INPUT, .is_optional = true},
                {"bias", OP_INPUT, .is_optional = true},
                {"out", .role = OP_OUTPUT, .in_place = 1 << X}},
    .defaults.layer_norm = PORTILE_LAYER_NORM_OPTIONS_INIT,
    .run = layer_norm,
    .reference = reference,
    .flops = op_count_outputs,
    .examples = layer_examples,
    .refusals = refusals,
    .group = &norm_group,
    .draft = draft,
};
