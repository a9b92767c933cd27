/* Which of the Taylor cases a unit runs, and in which types and widths. A program takes seconds to
 * compile, so the kernels for GPUs run only on those listed here, and a case is fitted to them. */
#include "taylor_trial.h"

#include <string.h>

enum { CLASSES = 5, TYPES = 3, COSTLY_TOKENS = 500, MOST_BRIEF_TOKENS = 2600 };

typedef struct program {
    portile_dtype dtype;
    int width_class;
    taylor_rows rows;
    taylor_result result; /* matters only on a matrix unit */
} program;

/* clang-format off */
static const program programs[] = {
    {BF16, 0, UNALIGNED_ROWS, F32_RESULT}, /* the brief sweep stops here */
    {F16, 0, ALIGNED_ROWS, HALF_RESULT},
    {F32, 1, ALIGNED_ROWS, ANY_RESULT},
    {BF16, 2, ALIGNED_ROWS, HALF_RESULT}, /* one with a limit on work here */
    {F16, 3, UNALIGNED_ROWS, HALF_RESULT},
    {F32, 4, UNALIGNED_ROWS, ANY_RESULT}, /* and all but a GPU's best unit here */

    /* Each type meets each class of widths. */
    {BF16, 0, ALIGNED_ROWS, HALF_RESULT},
    {F32, 0, ALIGNED_ROWS, ANY_RESULT},
    {F32, 0, UNALIGNED_ROWS, ANY_RESULT},
    {BF16, 1, ALIGNED_ROWS, HALF_RESULT},
    {F16, 1, UNALIGNED_ROWS, F32_RESULT},
    {F16, 2, ALIGNED_ROWS, F32_RESULT},
    {F32, 2, UNALIGNED_ROWS, ANY_RESULT},
    {BF16, 3, ALIGNED_ROWS, F32_RESULT},
    {F32, 3, ALIGNED_ROWS, ANY_RESULT},
    {BF16, 4, UNALIGNED_ROWS, HALF_RESULT},
    {F16, 4, ALIGNED_ROWS, HALF_RESULT},
};
/* clang-format on */

enum { BRIEF_PROGRAMS = 1, LIMITED_PROGRAMS = 4, USUAL_PROGRAMS = 6 };

static bool is_best_unit(const sweep_context *context)
{
    const char *units = context->info.units;
    if (context->kind == PLAIN_UNIT)
        return !strchr(units, ' ');
    return context->kind == PIPELINED_UNIT || !strstr(units, "wgmma");
}

static int count_programs(const sweep_context *context, taylor_offer offer)
{
    const bool is_slow = sweep_compiles_slowly(context);
    if (context->request->is_brief && is_slow)
        return offer.tokens > MOST_BRIEF_TOKENS ? 0 : BRIEF_PROGRAMS;
    if (context->request->max_work)
        return LIMITED_PROGRAMS;
    return is_slow || !is_best_unit(context) ? USUAL_PROGRAMS : SWEEP_COUNT(programs);
}

/* The case's width in a class, or -1. A case of any width runs in the `usual` narrowest classes,
 * and in one other. */
static int64_t width_in(taylor_offer offer, int width_class, int usual, taylor_rows rows)
{
    static const int64_t widths[2][CLASSES] = {{16, 32, 40, 72, 136}, {13, 19, 64, 65, 129}};
    static const int others[] = {1, 2, 1, 3, 2, 1, 4};
    if (offer.d != ANY_WIDTH)
        return offer.d <= 16 << width_class && (width_class == 0 || offer.d > 8 << width_class)
                   ? offer.d
                   : -1;
    if (width_class >= usual && width_class != others[offer.index % SWEEP_COUNT(others)])
        return -1;
    return widths[rows != ALIGNED_ROWS && offer.index % 3 == 1][width_class];
}

static int choose_programs(const sweep_context *context, taylor_offer offer, taylor_choice *choices)
{
    const sweep_form awkward =
        TRANSPOSED | STEPPED | REVERSED_COLS | ALIGN_8 | ALIGN_4 | ALIGN_2 | PLUS_1;
    /* The first programs have the most cases, so each lesser unit gives them to other parts. */
    const int first_key =
        is_best_unit(context) || context->request->max_work ? 0 : 9 + 3 * (int)context->kind;
    int count = 0;
    for (int i = 0; i < count_programs(context, offer); i++) {
        const program *each = &programs[i];
        const taylor_choice choice = {each->dtype,
                                      width_in(offer, each->width_class, 3, each->rows), each->rows,
                                      context->kind == PLAIN_UNIT ? ANY_RESULT : each->result};
        const bool is_aligned = choice.d > 0 && choice.d % 4 == 0 && !(offer.forms & awkward);
        if (choice.d >= 0 && (is_aligned || each->rows != ALIGNED_ROWS) &&
            !(offer.needs_range && each->dtype == F16) &&
            !(offer.needs_f32_result && choice.result == HALF_RESULT) &&
            sweep_owns(context, first_key + i))
            choices[count++] = choice;
    }
    return count;
}

/* "cpu" compiles nothing, and PoCL's kernels for CPUs serve all cases of a type. There it is the
 * reference's time that limits a costly case to one type. */
static int choose_types(const sweep_context *context, taylor_offer offer, taylor_choice *choices)
{
    const bool has_only_f32 =
        !sweep_is_host(context) && (context->request->is_brief || context->request->max_work);
    const int turn = offer.index + (int)(sweep_hash(context->unit, strlen(context->unit)) % TYPES);
    const int only_type = offer.needs_range ? turn % 2 * 2 : turn % TYPES;
    int count = 0;
    for (int width_class = 0; width_class < CLASSES; width_class++) {
        const int64_t d = width_in(offer, width_class, 1, ANY_ROWS);
        const bool is_costly =
            offer.tokens > COSTLY_TOKENS || width_class > (offer.d == ANY_WIDTH ? 0 : 1);
        for (int type = 0; d >= 0 && type < TYPES; type++) {
            const bool runs = has_only_f32 ? F32 + type == F32 : !is_costly || type == only_type;
            const int key = 1 + type + (sweep_is_host(context) ? TYPES * width_class : 0);
            if (runs && !(offer.needs_range && F32 + type == F16) && sweep_owns(context, key))
                choices[count++] = (taylor_choice){F32 + type, d, ANY_ROWS, ANY_RESULT};
        }
    }
    return count;
}

int taylor_choose(const sweep_context *context, taylor_offer offer, taylor_choice *choices)
{
    /* wgmma-tf32 leaves this work to mma, which the first case shows. */
    if (context->kind == SPLITTING_UNIT && offer.index > 0)
        return 0;
    const bool is_for_cpus =
        sweep_is_host(context) || (sweep_compiles_slowly(context) && !sweep_is_oclgrind(context) &&
                                   !context->gpu_configuration);
    return (is_for_cpus ? choose_types : choose_programs)(context, offer, choices);
}

void taylor_fit_values(taylor_rows rows, int64_t *dv, sweep_form *form)
{
    if (rows == ALIGNED_ROWS)
        *dv = (*dv + 3) / 4 * 4;
    if (rows == UNALIGNED_ROWS)
        *form |= PLUS_1;
}

bool taylor_ran_on_unit(const sweep_attempt *attempt, const char *name, bool needs_fma)
{
    sweep_context *context = attempt->context;
    if (sweep_is_host(context))
        return true;
    const char *unit = context->kind == SPLITTING_UNIT ? "mma" : context->unit;
    sweep_text expected = {""};
    sweep_append(&expected, "%s %s", needs_fma || context->kind == PLAIN_UNIT ? "fma" : unit, name);
    return strncmp(attempt->kernel.text, expected.text, strlen(expected.text)) == 0 ||
           sweep_fail(context, "the kernel should be \"%s\"", expected.text);
}

double taylor_error_of(const sweep_attempt *attempt, portile_dtype inputs, portile_dtype result)
{
    const bool is_on_matrix_unit =
        !sweep_is_host(attempt->context) && strncmp(attempt->kernel.text, "fma ", 4) != 0;
    return is_on_matrix_unit && inputs != F32 && result != F32 ? TAYLOR_16_BIT_ERROR : TAYLOR_ERROR;
}
