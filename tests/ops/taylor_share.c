/* Which of the Taylor cases a unit runs, and in which types and widths. An OpenCL device compiles
 * programs for each type and class of widths, which on a CPU takes seconds. */
#include "taylor_trial.h"

#include <string.h>

enum { CLASSES = 5, TYPES = 3 };

static const struct {
    portile_dtype dtype;
    int width_class;
} few_programs[] = {{BF16, 0}, {F32, 1}, {F16, 2}, {F32, 0}, {BF16, 3}, {F16, 4}};

static int class_of(int64_t d)
{
    int width_class = 0;
    while (16 << width_class < d)
        width_class++;
    return width_class;
}

/* PoCL's kernels for CPUs serve all widths. */
static bool has_one_program(const sweep_context *context)
{
    return sweep_compiles_slowly(context) && !sweep_is_oclgrind(context) &&
           !context->gpu_configuration;
}

/* An imitated GPU is known by its limit on work. */
static bool has_few_programs(const sweep_context *context)
{
    return !sweep_is_host(context) && !has_one_program(context) &&
           (sweep_compiles_slowly(context) || context->request->max_work);
}

/* The key of a program that runs the case, or -1. */
static int among_few(const sweep_context *context, portile_dtype dtype, int width_class)
{
    int count = SWEEP_COUNT(few_programs);
    if (context->request->max_work)
        count = 3;
    if (context->request->is_brief)
        count = 1;
    for (int i = 0; i < count; i++)
        if (few_programs[i].dtype == dtype && few_programs[i].width_class == width_class)
            return i;
    return -1;
}

/* A case of any width runs in the narrowest class and in one other, most often the next. Where the
 * programs are few, each of the three narrowest runs it. */
static bool takes_class(const sweep_context *context, taylor_offer offer, int width_class)
{
    static const int others[] = {1, 2, 1, 3, 2, 1, 4};
    return offer.d != ANY_WIDTH || width_class <= (has_few_programs(context) ? 2 : 0) ||
           width_class == others[offer.index % SWEEP_COUNT(others)];
}

/* A costly case runs in one type for each unit. But on a GPU, the cases of a given wide d are what
 * reaches every program. */
static bool takes_type(const sweep_context *context, taylor_offer offer, int type, int width_class)
{
    const bool is_on_gpu = !sweep_is_host(context) && !has_one_program(context);
    const bool is_costly = offer.is_large || (offer.d == ANY_WIDTH && width_class > 0) ||
                           (width_class > 1 && !is_on_gpu);
    const int turn = offer.index + (int)(sweep_hash(context->unit, strlen(context->unit)) % TYPES);
    return !is_costly || type == (offer.needs_range ? turn % 2 * 2 : turn % TYPES);
}

/* Cases that share a program share a key. It is -1 for a case that doesn't run. */
static int key_of(const sweep_context *context, taylor_offer offer, int type, int width_class)
{
    if (!takes_class(context, offer, width_class) || (offer.needs_range && F32 + type == F16))
        return -1;
    if (has_few_programs(context))
        return among_few(context, F32 + type, width_class);
    if (has_one_program(context) && (context->request->is_brief || context->request->max_work))
        return F32 + type == F32 ? 1 : -1;
    if (!takes_type(context, offer, type, width_class))
        return -1;
    /* The narrowest class has the most cases, so each unit gives it to other parts. */
    const int first = context->kind == PLAIN_UNIT ? CLASSES * TYPES / 2 : 0;
    return has_one_program(context) ? type : first + TYPES * width_class + type;
}

int taylor_choose(const sweep_context *context, taylor_offer offer, taylor_choice *choices)
{
    static const int64_t widths[2][CLASSES] = {{16, 32, 40, 72, 130}, {13, 19, 64, 65, 129}};
    /* wgmma-tf32 leaves this work to mma, which the first case shows. */
    const bool is_passed_on = context->kind == SPLITTING_UNIT;
    int count = 0;
    for (int width_class = 0; width_class < CLASSES; width_class++) {
        const int64_t d =
            offer.d == ANY_WIDTH ? widths[offer.index % 3 == 1][width_class] : offer.d;
        for (int type = 0; type < TYPES && class_of(d) == width_class; type++) {
            const int key = key_of(context, offer, type, width_class);
            if (key >= 0 && sweep_owns(context, key) && !(is_passed_on && offer.index > 0))
                choices[count++] = (taylor_choice){F32 + type, d};
        }
    }
    return count;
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
