/* The cases for add and copy, which must be right to the last bit. */
#include "elementwise.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static const elementwise_case cases[] = {
    /* The shapes of the Triton scripts. */
    {.shape = SHAPE(1024)},
    {.shape = SHAPE(127, 255)},
    {.shape = SHAPE(128, 127, 255), .f32_only = true},
    /* Enough for every 16-bit value and every tie between two of them, on both kinds of path. */
    {.shape = SHAPE(8 << 16)},
    {.shape = SHAPE(8 << 16), .a = STEPPED},
    /* Around vector widths and work-group sizes. */
    {.shape = SHAPE(4), .counting = true},
    {.shape = NO_AXES},
    {.shape = SHAPE(1)},
    {.shape = SHAPE(7), .a = UNFENCED, .b = UNFENCED, .out = UNFENCED},
    {.shape = SHAPE(8)},
    {.shape = SHAPE(9)},
    {.shape = SHAPE(33), .a = PLUS_1, .b = PLUS_2, .out = PLUS_1 | PLUS_2},
    {.shape = SHAPE(1023), .a = PLUS_1, .b = PLUS_1, .out = PLUS_1},
    {.shape = SHAPE(2049), .a = UNFENCED, .b = UNFENCED, .out = UNFENCED},
    {.shape = SHAPE(300001), .b = PLUS_1},
    /* Each tensor has its own strides. */
    {.shape = SHAPE(37, 61), .a = ALIGN_16, .b = ALIGN_16, .out = ALIGN_16},
    {.shape = SHAPE(37, 64), .a = ALIGN_16, .b = ALIGN_16, .out = ALIGN_16},
    {.shape = SHAPE(37, 64), .a = ALIGN_8, .b = ALIGN_4, .out = ALIGN_2},
    {.shape = SHAPE(37, 64), .a = ALIGN_2, .b = ALIGN_16, .out = ALIGN_8},
    {.shape = SHAPE(127, 255), .a = TRANSPOSED},
    {.shape = SHAPE(65, 33), .b = TRANSPOSED, .out = TRANSPOSED | ALIGN_4},
    {.shape = SHAPE(3, 301, 299), .a = TRANSPOSED | ALIGN_2, .b = REVERSED_ROWS},
    {.shape = SHAPE(19, 23), .a = STEPPED, .b = STEPPED | TRANSPOSED, .out = STEPPED},
    {.shape = SHAPE(100), .a = REVERSED | UNFENCED},
    {.shape = SHAPE(3, 19, 23), .b = REVERSED_BATCH, .out = REVERSED},
    {.shape = SHAPE(3, 19, 24), .a = REVERSED, .b = REVERSED, .out = REVERSED},
    {.shape = SHAPE(2, 3, 17, 16), .a = HEADS_INSIDE},
    {.shape = SHAPE(2, 3, 17, 16), .b = ALIGN_8, .out = HEADS_INSIDE},
    {.shape = SHAPE(301, 3, 4), .a = TRANSPOSED},
    {.shape = SHAPE(70001, 2), .a = ALIGN_2, .out = ALIGN_4},
    {.shape = SHAPE(2, 3, 2, 1, 3, 2, 5, 4), .a = TRANSPOSED, .out = HEADS_INSIDE | ALIGN_2},
    {.shape = SHAPE(2, 3, 2, 2, 3, 2, 5, 4),
     .a_shape = SHAPE(2, 1, 2, 1, 3, 1, 5, 1),
     .b_shape = SHAPE(3, 1, 2, 1, 2, 1, 4)},
    /* Broadcasts. */
    {.shape = SHAPE(33, 65), .a_shape = SHAPE(65), .b_shape = SHAPE(33, 1)},
    {.shape = SHAPE(33, 64), .a_shape = SHAPE(33, 1), .b_shape = NO_AXES},
    {.shape = SHAPE(5, 9, 40), .a_shape = NO_AXES, .b_shape = SHAPE(5, 1, 40)},
    {.shape = SHAPE(5, 9, 40), .a = SAME_ROWS, .b = SAME_BATCH | SAME_COLS},
    /* Empty. */
    {.shape = SHAPE(0)},
    {.shape = SHAPE(3, 0, 5), .a_shape = SHAPE(1, 5)},
    /* In place. */
    {.shape = SHAPE(100003), .placement = OUT_IS_A},
    {.shape = SHAPE(37, 61), .out = TRANSPOSED | ALIGN_2, .placement = OUT_IS_B},
    {.shape = SHAPE(37, 61), .b_shape = SHAPE(61), .out = REVERSED, .placement = OUT_IS_A},
    {.shape = SHAPE(1001), .out = STEPPED, .placement = OUT_IS_BOTH},
};

static const portile_dtype dtypes[] = {PORTILE_F32, PORTILE_F16, PORTILE_BF16};

static uint32_t special_bits(portile_dtype dtype, sweep_random *random)
{
    static const double values[] = {0,       INFINITY, NAN,      1,       65504,   16,
                                    0x1p-24, 0x1p-14,  0x1p-133, FLT_MIN, FLT_MAX, 0x1.fep127};
    const double value = values[sweep_random_below(random, SWEEP_COUNT(values))];
    /* One step up turns Inf into a signalling NaN, and 0 into the least subnormal. */
    return sweep_encode(dtype, sweep_random_below(random, 2) ? value : -value) +
           (sweep_random_below(random, 4) == 0);
}

static uint32_t addend_bits(portile_dtype dtype, sweep_random *random)
{
    switch (sweep_random_below(random, 4)) {
    case 0:
        return special_bits(dtype, random);
    case 1:
        return (uint32_t)sweep_random_bits(random);
    default:
        return sweep_encode(dtype, sweep_random_normal(random));
    }
}

/* Runs through every 16-bit value, or in f32 through every tie and its two neighbours. */
static uint32_t source_bits(portile_dtype dtype, int64_t index, sweep_random *random)
{
    const uint32_t scatter = 40503; /* odd, so multiplying by it permutes 16-bit patterns */
    if (dtype != PORTILE_F32)
        return (uint32_t)index * scatter;
    const uint32_t pattern = ((uint32_t)(index / 8) * scatter) & 0xffff;
    const uint32_t choice = (uint32_t)(index % 8);
    if (choice >= 6)
        return addend_bits(dtype, random);
    const portile_dtype narrow = choice < 3 ? PORTILE_F16 : PORTILE_BF16;
    const double below = sweep_decode(narrow, pattern);
    const double tie = below + copysign(sweep_rounding_error(narrow, below), below);
    return sweep_encode(PORTILE_F32, tie) + choice % 3 - 1;
}

typedef struct elementwise_run {
    const elementwise_case *spec;
    bool is_add;
    bool flushes;
    portile_dtype from, to;
    sweep_tensor own_a, own_b, out;
    sweep_tensor *a, *b;
} elementwise_run;

static void fill(const elementwise_run *run, sweep_tensor *tensor, sweep_random *random)
{
    int64_t index = 0;
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at), index++) {
        uint32_t bits =
            run->is_add ? addend_bits(run->from, random) : source_bits(run->from, index, random);
        if (run->spec->counting)
            bits = sweep_encode(run->from, (double)(index + 1));
        sweep_store_bits(run->from, tensor->before, at.offset, bits);
    }
}

static portile_tensor broadcast(const portile_tensor *view, const portile_tensor *like)
{
    portile_tensor wide = *like;
    wide.offset = view->offset;
    for (int axis = 0; axis < like->rank; axis++) {
        const int own = axis - (like->rank - view->rank);
        wide.strides[axis] = own < 0 || view->shape[own] == 1 ? 0 : view->strides[own];
    }
    return wide;
}

/* The contract lets an OpenCL device flush f32's subnormals. */
static bool flushes_subnormals(const sweep_context *context)
{
    float values[2] = {FLT_TRUE_MIN, 1};
    portile_tensor tensor;
    if (sweep_is_host(context) ||
        portile_tensor_create(context->device, PORTILE_F32, 1, (int64_t[]){2}, values, &tensor) !=
            PORTILE_OK)
        return false;
    const bool ran = portile_add(context->device, &tensor, &tensor, &tensor, NULL) == PORTILE_OK &&
                     portile_tensor_read(&tensor, values, sizeof values) == PORTILE_OK;
    portile_buffer_release(tensor.buffer);
    return ran && values[0] == 0 && values[1] == 2;
}

static bool is_subnormal(double value)
{
    return value != 0 && fabs(value) < FLT_MIN;
}

static bool verify(sweep_context *context, const elementwise_run *run)
{
    const portile_tensor a_view = broadcast(&run->a->view, &run->out.view);
    const portile_tensor b_view = broadcast(&run->b->view, &run->out.view);
    sweep_cursor a = sweep_first(&a_view);
    sweep_cursor b = sweep_first(&b_view);
    int64_t index = 0;
    for (sweep_cursor out = sweep_first(&run->out.view); out.left > 0;
         sweep_next(&out), sweep_next(&a), sweep_next(&b), index++) {
        const uint32_t a_bits = sweep_load_bits(run->from, run->a->before, a.offset);
        const double x = sweep_decode(run->from, a_bits);
        const double y = run->is_add ? sweep_load(run->from, run->b->before, b.offset) : -0.0;
        /* f64 has over twice f32's digits, so rounding a sum twice is harmless. */
        const bool moves_bits = !run->is_add && run->from == run->to;
        const uint32_t expected = moves_bits ? a_bits : sweep_encode(run->to, x + y);
        const uint32_t actual = sweep_load_bits(run->to, run->out.after, out.offset);
        if (actual == expected ||
            (run->flushes && (is_subnormal(x) || is_subnormal(y) || is_subnormal(x + y))))
            continue;
        sweep_append(&context->reason, "element %" PRId64 ", from %a", index, x);
        if (run->is_add)
            sweep_append(&context->reason, " + %a", y);
        return sweep_fail(context, ", has bits %#x, not %#x", actual, expected);
    }
    return true;
}

static bool make_input(sweep_context *context, const elementwise_run *run, const sweep_shape *shape,
                       sweep_form form, sweep_tensor *tensor)
{
    return sweep_tensor_make(context, context->device, run->from,
                             shape->given ? shape : &run->spec->shape, form, SWEEP_INPUT, tensor);
}

static bool execute(sweep_context *context, elementwise_run *run, sweep_random *random)
{
    const elementwise_case *spec = run->spec;
    if (!make_input(context, run, &spec->a_shape, spec->a, &run->own_a) ||
        (run->is_add && !make_input(context, run, &spec->b_shape, spec->b, &run->own_b)) ||
        !sweep_tensor_make(context, context->device, run->to, &spec->shape, spec->out, SWEEP_OUTPUT,
                           &run->out))
        return false;
    const bool both = spec->placement == OUT_IS_BOTH;
    run->a = both || spec->placement == OUT_IS_A ? &run->out : &run->own_a;
    run->b = both || spec->placement == OUT_IS_B ? &run->out : &run->own_b;
    fill(run, run->a, random);
    if (run->is_add)
        fill(run, run->b, random);
    else
        run->b = run->a;
    if (!sweep_upload(context, run->a) || !sweep_upload(context, run->b) ||
        !sweep_upload(context, &run->out))
        return false;

    const portile_status status =
        run->is_add
            ? portile_add(context->device, &run->a->view, &run->b->view, &run->out.view, NULL)
            : portile_copy(context->device, &run->a->view, &run->out.view, NULL);
    return sweep_succeeded(context, status) && sweep_download(context, &run->out, SWEEP_OUTPUT) &&
           (run->a == &run->out || sweep_download(context, run->a, SWEEP_INPUT)) &&
           (run->b == &run->out || sweep_download(context, run->b, SWEEP_INPUT)) &&
           verify(context, run);
}

static sweep_text describe(const elementwise_run *run)
{
    static const char *const placements[] = {"", ", into a", ", into b", ", all one view"};
    const elementwise_case *spec = run->spec;
    sweep_text text = {""};
    sweep_append(&text, "%s to %s ", portile_dtype_name(run->from), portile_dtype_name(run->to));
    sweep_append_shape(&text, &spec->shape);
    if (spec->a_shape.given) {
        sweep_append(&text, ", a ");
        sweep_append_shape(&text, &spec->a_shape);
    }
    if (run->is_add && spec->b_shape.given) {
        sweep_append(&text, ", b ");
        sweep_append_shape(&text, &spec->b_shape);
    }
    sweep_append_form(&text, "a", spec->a);
    sweep_append_form(&text, "b", run->is_add ? spec->b : PACKED);
    sweep_append_form(&text, "out", spec->out);
    sweep_append(&text, "%s", placements[spec->placement]);
    return text;
}

void elementwise_run_case(sweep_context *context, const elementwise_case *spec, bool is_add,
                          portile_dtype from, portile_dtype to, uint64_t seed)
{
    elementwise_run run = {.spec = spec, .is_add = is_add, .from = from, .to = to};
    const sweep_text description = describe(&run);
    if (sweep_skips_work(context, description.text,
                         sweep_shape_count(&spec->shape) * 3 * SWEEP_WORK_PER_ELEMENT))
        return;
    run.flushes = flushes_subnormals(context);
    const bool passed = execute(context, &run, &(sweep_random){seed});
    sweep_report(context, description.text, passed);
    sweep_tensor_free(&run.own_a);
    sweep_tensor_free(&run.own_b);
    sweep_tensor_free(&run.out);
}

static void run_cases(sweep_context *context, bool is_add, portile_dtype from, portile_dtype to)
{
    for (int i = 0; i < SWEEP_COUNT(cases); i++) {
        const elementwise_case *spec = &cases[i];
        if ((spec->placement == OUT_IS_APART || is_add) &&
            (!spec->f32_only || (from == PORTILE_F32 && to == PORTILE_F32)))
            elementwise_run_case(context, spec, is_add, from, to, (uint64_t)i);
    }
}

void sweep_add(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(dtypes); i++)
        if (sweep_owns(context, i))
            run_cases(context, true, dtypes[i], dtypes[i]);
}

void sweep_copy(sweep_context *context)
{
    const int count = SWEEP_COUNT(dtypes);
    for (int pair = 0; pair < count * count; pair++)
        if (sweep_owns(context, pair + count))
            run_cases(context, false, dtypes[pair / count], dtypes[pair % count]);
}
