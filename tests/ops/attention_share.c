/* Which of attention's cases a unit runs, and in which types. A program takes seconds to compile,
 * so an OpenCL device runs only the cases that the programs listed here serve. */
#include "attention_trial.h"

#include <string.h>

enum { PAGED = 1 }; /* or else 0, or a layout's block */
enum { DECODES = 1, TRANSFORMS = 2 };
/* A unit's usual type is f32, or bf16 if it is a matrix unit. */
enum { USUAL_TYPE, SECOND_TYPE, THIRD_TYPE };

typedef struct program {
    int d, dv; /* rounded up to 16 */
    int keys;
    unsigned flags;
    int type;
} program;

/* clang-format off */
static const program programs[] = {
    /* The brief sweep stops after these. */
    {64, 64, 0, 0, USUAL_TYPE},
    {64, 64, PAGED, DECODES, USUAL_TYPE},
    {64, 64, 32, TRANSFORMS, USUAL_TYPE},
    {16, 16, 0, 0, USUAL_TYPE},
    {128, 128, 0, TRANSFORMS, SECOND_TYPE},

    {64, 64, 0, TRANSFORMS, USUAL_TYPE},
    {64, 64, 0, DECODES, USUAL_TYPE},
    {64, 64, 0, DECODES | TRANSFORMS, USUAL_TYPE},
    {64, 64, PAGED, 0, USUAL_TYPE},
    {64, 64, PAGED, TRANSFORMS, USUAL_TYPE},
    {64, 64, PAGED, DECODES | TRANSFORMS, USUAL_TYPE},
    {64, 64, 8, 0, USUAL_TYPE},
    {64, 64, 16, 0, USUAL_TYPE},
    {64, 64, 16, DECODES, USUAL_TYPE},
    {64, 64, 32, 0, USUAL_TYPE},
    {64, 64, 64, 0, USUAL_TYPE},
    {64, 64, 128, 0, USUAL_TYPE},
    {64, 64, 128, TRANSFORMS, USUAL_TYPE},
    {128, 128, 0, 0, USUAL_TYPE},
    {128, 128, 0, DECODES, USUAL_TYPE},
    {128, 128, PAGED, DECODES, USUAL_TYPE},
    {128, 128, 64, 0, USUAL_TYPE},
    {128, 128, 128, 0, USUAL_TYPE},
    {16, 16, 0, DECODES, USUAL_TYPE},
    {48, 48, 0, 0, USUAL_TYPE},
    {64, 128, 0, 0, USUAL_TYPE},
    {80, 80, 0, 0, USUAL_TYPE},
    {96, 96, 0, 0, USUAL_TYPE},
    {192, 128, 0, 0, USUAL_TYPE},
    {256, 256, 0, 0, USUAL_TYPE},
    {256, 256, 0, DECODES, USUAL_TYPE},
    {576, 576, 0, 0, USUAL_TYPE},
    {576, 512, 0, DECODES, USUAL_TYPE},
    {64, 64, 0, 0, SECOND_TYPE},
    {128, 128, 0, 0, SECOND_TYPE},
    {128, 128, PAGED, DECODES, SECOND_TYPE},
    {80, 80, 0, DECODES, SECOND_TYPE},
    {64, 64, 0, 0, THIRD_TYPE},
    {64, 64, PAGED, DECODES, THIRD_TYPE},
};
/* clang-format on */

enum { BRIEF_PROGRAMS = 5, MOST_DECODING_ROWS = 16, SMALL_CASE_TERMS = 1000 * 1000 };

static int padded(int64_t width)
{
    return width ? (int)(width + 15) / 16 * 16 : 16;
}

static int find_program(const sweep_context *context, const attention_case *given, int type)
{
    const attention_case spec = attention_complete(given);
    const bool transforms = (spec.mask && spec.mask_dtype != PORTILE_BOOL) || spec.softcap != 0 ||
                            (spec.has_scale && spec.scale <= 0);
    const int64_t rows = spec.group * spec.m / (spec.packs_queries && spec.z ? spec.z : 1);
    const program needed = {
        padded(spec.d), padded(spec.dv), spec.page_size ? PAGED : spec.layout.block,
        (rows <= MOST_DECODING_ROWS ? DECODES : 0) | (transforms ? TRANSFORMS : 0), type};
    const bool is_brief =
        context->request->is_brief || context->request->max_work || context->kind == SPLITTING_UNIT;
    for (int i = 0; i < (is_brief ? BRIEF_PROGRAMS : SWEEP_COUNT(programs)); i++)
        if (memcmp(&programs[i], &needed, sizeof needed) == 0)
            return i;
    return -1;
}

/* 0 if the unit has no such type. */
static portile_dtype dtype_of(const sweep_context *context, int type)
{
    static const portile_dtype plain[] = {F32, F16, BF16};
    static const portile_dtype half[] = {BF16, F16, 0};
    if (context->kind == SPLITTING_UNIT)
        return type == USUAL_TYPE ? F32 : 0;
    return context->kind == PLAIN_UNIT ? plain[type] : half[type];
}

/* "cpu" compiles nothing, so there it is the reference's time that limits a case to one type. */
static bool runs_on_host(const sweep_context *context, const attention_case *given, int type)
{
    const attention_case spec = attention_complete(given);
    const int64_t facts[] = {spec.m, spec.n, spec.d, spec.offset, spec.is_causal, spec.mask};
    const uint64_t hash = sweep_hash(facts, sizeof facts) >> 8;
    return spec.z * spec.h * spec.m * spec.n * (spec.d + spec.dv) <= SMALL_CASE_TERMS ||
           (int)((hash + (uint64_t)context->unit[3]) % (dtype_of(context, THIRD_TYPE) ? 3 : 2)) ==
               type;
}

/* The case's program, or its type on "cpu". Negative if there are not that many choices. */
static int choose(const sweep_context *context, attention_case *spec, int choice)
{
    for (int type = USUAL_TYPE; type <= THIRD_TYPE; type++) {
        spec->dtype = dtype_of(context, type);
        if (!spec->dtype || (spec->dtype == F16 && spec->gain > 1000))
            continue;
        const int on_host = runs_on_host(context, spec, type) ? type : -1;
        const int key = sweep_is_host(context) ? on_host : find_program(context, spec, type);
        if (key >= 0 && choice-- == 0)
            return key;
    }
    return -1;
}

bool attention_is_served(const sweep_context *context, attention_case spec)
{
    return choose(context, &spec, 0) >= 0;
}

void attention_offer(sweep_context *context, attention_case spec)
{
    for (int choice = 0, key; (key = choose(context, &spec, choice)) >= 0; choice++)
        if (sweep_owns(context, key))
            attention_run_case(context, &spec);
}
