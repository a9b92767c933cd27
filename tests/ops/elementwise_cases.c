/* The cases for copy, add and mul, which must be right to the last bit. */
#include "tests/sweep/draw.h"
#include "tests/sweep/judge.h"
#include "tests/sweep/operands.h"

#include <float.h>
#include <math.h>

/* Flags: the inputs that are the same view as the output. */
enum { OUT_IS_A = 1, OUT_IS_B = 2, OUT_IS_BOTH = 3 };

typedef struct elementwise_case {
    op_shape shape;
    sweep_form a, b, out;
    op_shape a_shape, b_shape; /* `shape` unless given */
    unsigned placement;        /* not for copy */
    bool f32_only;
    bool counting; /* the inputs are 1, 2, 3, ... */
} elementwise_case;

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
    const op_record *op;
    portile_dtype from, to;
    uint64_t seed;
} elementwise_run;

static void fill(const elementwise_run *run, sweep_tensor *tensor, sweep_random *random)
{
    int64_t index = 0;
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at), index++) {
        uint32_t bits = run->op == &op_copy ? source_bits(run->from, index, random)
                                            : addend_bits(run->from, random);
        if (run->spec->counting)
            bits = sweep_encode(run->from, (double)(index + 1));
        sweep_store_bits(run->from, tensor->before, at.offset, bits);
    }
}

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const elementwise_run *run = given;
    const elementwise_case *spec = run->spec;
    const int out = op_first_output(attempt->call.op);
    attempt->random = (sweep_random){run->seed};
    attempt->call.omits_options = true;
    /* 16 bits hold only the last two of these. */
    static const float numbers[] = {0.1f, -1e6f, 1e-9f, 1.0004f, -0.0f, INFINITY};
    attempt->call.number = numbers[run->seed % SWEEP_COUNT(numbers)];
    if (!sweep_make_tensor(attempt, out, run->to, spec->out, &spec->shape))
        return false;
    for (int input = 0; input < out; input++) {
        const op_shape shape = sweep_shape_or(input ? spec->b_shape : spec->a_shape, spec->shape);
        const bool is_in_place = spec->placement >> input & 1;
        if (is_in_place)
            sweep_run_in_place(attempt, input, out);
        else if (!sweep_make_tensor(attempt, input, run->from, input ? spec->b : spec->a, &shape))
            return false;
        fill(run, &attempt->tensors[is_in_place ? out : input], &attempt->random);
    }
    return true;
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

/* A copy that keeps the type moves the very bits, even those of a NaN. */
static bool judge(sweep_element *at, void *flushes)
{
    const op_call *call = &at->attempt->call;
    const int out = op_first_output(call->op);
    const uint32_t actual = sweep_load_bits(at->dtype, at->attempt->tensors[out].after, at->offset);
    uint32_t expected = sweep_encode(at->dtype, at->exact.value);
    if (actual == expected && (call->op != &op_copy || !isnan(at->exact.value)))
        return true;
    const op_matrix a = op_matrix_of(call, 0, out, at->batch);
    const op_matrix b = op_matrix_of(call, out - 1, out, at->batch);
    const double x = op_read(&a, at->row, at->col);
    const double y = out == 2 ? op_read(&b, at->row, at->col) : call->number;
    if (call->op == &op_copy && a.dtype == at->dtype)
        expected = sweep_load_bits(a.dtype, a.contents.data, op_locate(&a, at->row, at->col));
    return actual == expected ||
           (*(bool *)flushes &&
            (is_subnormal(x) || is_subnormal(y) || is_subnormal(at->exact.value))) ||
           sweep_fail(at->attempt->context, "%a with %a has bits %#x, not %#x", x, y, actual,
                      expected);
}

static bool verify(sweep_attempt *attempt, const void *run)
{
    (void)run;
    bool flushes = flushes_subnormals(attempt->context);
    return sweep_judge_all(attempt, op_first_output(attempt->call.op), judge, &flushes);
}

static sweep_text describe(const elementwise_run *run)
{
    static const char *const placements[] = {"", ", into a", ", into b", ", all one view"};
    const elementwise_case *spec = run->spec;
    sweep_text text = {""};
    const bool has_b = op_tensor_count(run->op) == 3;
    sweep_append(&text, "%s to %s ", portile_dtype_name(run->from), portile_dtype_name(run->to));
    sweep_append_shape(&text, &spec->shape);
    if (spec->a_shape.given) {
        sweep_append(&text, ", a ");
        sweep_append_shape(&text, &spec->a_shape);
    }
    if (has_b && spec->b_shape.given) {
        sweep_append(&text, ", b ");
        sweep_append_shape(&text, &spec->b_shape);
    }
    sweep_append_form(&text, "a", spec->a);
    sweep_append_form(&text, "b", has_b ? spec->b : PACKED);
    sweep_append_form(&text, "out", spec->out);
    if (!has_b && run->op != &op_copy)
        sweep_append(&text, ", b a number");
    sweep_append(&text, "%s", placements[spec->placement]);
    return text;
}

static void run_case(sweep_context *context, elementwise_run run)
{
    sweep_run_trial(context, &(sweep_trial){.op = run.op,
                                            .spec = &run,
                                            .prepare = prepare,
                                            .verify = verify,
                                            .description = describe(&run),
                                            .work = op_shape_count(&run.spec->shape) * 3 *
                                                    SWEEP_WORK_PER_ELEMENT});
}

/* Only add and copy take the large cases, as the others share their loops. */
static void run_cases(sweep_context *context, const op_record *op, portile_dtype from,
                      portile_dtype to)
{
    const unsigned in_place = op->tensors[op_first_output(op)].in_place;
    const int64_t most = op == &op_add || op == &op_copy ? INT64_MAX : 50000;
    for (int i = 0; i < SWEEP_COUNT(cases); i++)
        if (!(cases[i].placement & ~in_place) && op_shape_count(&cases[i].shape) <= most &&
            (!cases[i].f32_only || (from == F32 && to == F32)))
            run_case(context, (elementwise_run){&cases[i], op, from, to, (uint64_t)i});
}

static void sweep_arithmetic(sweep_context *context, const op_record *op,
                             const op_record *with_number)
{
    for (int type = 0; type < 3; type++) {
        if (sweep_owns(context, type)) {
            run_cases(context, op, F32 + type, F32 + type);
            run_cases(context, with_number, F32 + type, F32 + type);
        }
    }
}

static void sweep_add(sweep_context *context)
{
    sweep_arithmetic(context, &op_add, &op_add_number);
}

static void sweep_mul(sweep_context *context)
{
    sweep_arithmetic(context, &op_mul, &op_mul_number);
}

static void sweep_copy(sweep_context *context)
{
    for (int pair = 0; pair < 3 * 3; pair++)
        if (sweep_owns(context, pair + 3))
            run_cases(context, &op_copy, F32 + pair / 3, F32 + pair % 3);
}

static void generate(generator *g, const op_record *op)
{
    draw_room(g, 1 << 13);
    elementwise_case spec = {.shape = draw_batch(g, PORTILE_MAX_RANK - 2)};
    for (int64_t more = draw_below(g, 3); more > 0; more--)
        spec.shape.sizes[spec.shape.rank++] = draw_length(g, INT64_MAX);
    spec.a_shape = draw_broadcast(g, &spec.shape);
    spec.b_shape = draw_broadcast(g, &spec.shape);
    spec.a = draw_form(g, OP_INPUT);
    spec.b = draw_form(g, OP_INPUT);
    spec.out = draw_form(g, OP_OUTPUT);
    if (draw_chance(g, 3))
        spec.placement = (unsigned)draw_below(g, op->tensors[op_first_output(op)].in_place + 1);
    const portile_dtype from = draw_dtype(g);
    run_case(g->context,
             (elementwise_run){&spec, op, from, op == &op_copy ? draw_dtype(g) : from, g->seed});
}

static void generate_add(generator *g)
{
    generate(g, draw_chance(g, 3) ? &op_add_number : &op_add);
}

static void generate_mul(generator *g)
{
    generate(g, draw_chance(g, 3) ? &op_mul_number : &op_mul);
}

static void generate_copy(generator *g)
{
    generate(g, &op_copy);
}

/* An OpenCL device has no thread pool of ours, and would compile for seconds. */
static void contend(sweep_context *context, int seed)
{
    static const elementwise_case large = {.shape = SHAPE(140000)};
    if (sweep_is_host(context))
        run_case(context, (elementwise_run){&large, &op_add, F32, F32, (uint64_t)seed});
}

const op_group add_group = {"add", sweep_add, generate_add, 1, contend};
const op_group copy_group = {"copy", sweep_copy, generate_copy, 1, NULL};
const op_group mul_group = {"mul", sweep_mul, generate_mul, 1, NULL};
