/* Which of attention's cases a unit runs, and in which types. A program takes seconds to compile,
 * so an OpenCL device runs only the cases that the programs listed here serve. */
#include "attention_trial.h"

#include <string.h>

enum { PAGED = 1 }; /* or else 0, or a layout's block */
enum {
    DECODES = 1,    /* few rows share their keys */
    MISALIGNED = 2, /* the rows of q, k, v or out can't be moved 8 elements at a time */
    SCALES = 4,     /* the scale can't wait until after the maximum */
    CAPS = 8,
    /* The result has the type after the inputs', or the next, in the order f32, f16, bf16. */
    NEXT_OUT = 16,
    LAST_OUT = 32
};
/* A unit's usual type is f32, or bf16 if it is a matrix unit. */
enum { USUAL, SECOND, THIRD };

typedef struct program {
    int type;
    int d, dv; /* padded */
    int keys;
    unsigned flags;
    portile_dtype mask;
} program;

#define BOOL PORTILE_BOOL

/* clang-format off */
static const program programs[] = {
    /* The brief sweep stops after these. */
    {USUAL, 64, 64, 0, 0, 0},
    {USUAL, 64, 64, 0, 0, BOOL},
    {USUAL, 64, 64, PAGED, DECODES, 0},
    {USUAL, 64, 64, 32, CAPS, 0},
    {USUAL, 32, 32, 0, MISALIGNED, 0},
    {SECOND, 128, 128, 0, SCALES, F16},

    /* Each kind of keys meets each kind of mask, of logits and of result. */
    {USUAL, 64, 64, 0, SCALES, 0},
    {USUAL, 64, 64, 0, SCALES, F32},
    {USUAL, 64, 64, 0, CAPS, 0},
    {USUAL, 64, 64, 0, CAPS | NEXT_OUT, BF16},
    {USUAL, 64, 64, 0, DECODES, 0},
    {USUAL, 64, 64, 0, DECODES | SCALES | LAST_OUT, BOOL},
    {USUAL, 64, 64, 0, DECODES | SCALES, F32},
    {USUAL, 64, 64, PAGED, 0, 0},
    {USUAL, 64, 64, PAGED, SCALES | NEXT_OUT, BOOL},
    {USUAL, 128, 128, PAGED, DECODES | CAPS | LAST_OUT, BF16},
    {USUAL, 64, 64, 16, 0, 0},
    {USUAL, 64, 64, 16, DECODES | CAPS | NEXT_OUT, BOOL},
    {USUAL, 64, 64, 16, SCALES | LAST_OUT, F32},
    {USUAL, 64, 64, 32, LAST_OUT, BOOL},
    {USUAL, 128, 128, 32, DECODES | SCALES | NEXT_OUT, F16},
    {USUAL, 64, 64, 64, 0, 0},
    {USUAL, 128, 128, 64, CAPS | NEXT_OUT, BOOL},
    {USUAL, 64, 64, 64, SCALES | LAST_OUT, F16},
    {USUAL, 64, 64, 128, 0, 0},
    {USUAL, 64, 64, 128, SCALES | LAST_OUT, BOOL},
    {USUAL, 128, 128, 128, CAPS | NEXT_OUT, F32},

    /* Views. */
    {USUAL, 64, 64, 0, MISALIGNED, 0},
    {USUAL, 64, 64, 0, MISALIGNED, BOOL},
    {USUAL, 32, 32, 0, MISALIGNED | DECODES, 0},
    {USUAL, 64, 64, PAGED, MISALIGNED | DECODES, 0},

    /* Widths. */
    {USUAL, 32, 32, 0, 0, 0},
    {USUAL, 64, 128, 0, 0, 0},
    {USUAL, 80, 80, 0, 0, 0},
    {USUAL, 96, 96, 0, 0, 0},
    {USUAL, 128, 128, 0, 0, 0},
    {USUAL, 128, 128, 0, DECODES, 0},
    {USUAL, 128, 128, PAGED, DECODES, 0},
    {USUAL, 128, 128, 64, 0, 0},
    {USUAL, 128, 128, 128, 0, 0},
    {USUAL, 192, 128, 0, 0, 0},
    {USUAL, 256, 256, 0, 0, 0},
    {USUAL, 256, 256, 0, DECODES, 0},
    {USUAL, 576, 576, 0, 0, 0},
    {USUAL, 576, 576, 0, DECODES, 0},

    /* Types. */
    {SECOND, 64, 64, 0, 0, 0},
    {SECOND, 128, 128, 0, SCALES, F32},
    {SECOND, 128, 128, PAGED, DECODES, 0},
    {THIRD, 64, 64, 0, 0, 0},
};

/* Each of these is two programs: one for d_q, and one for d_k and d_v. */
static const program backward_programs[] = {
    /* The brief sweep stops after these. */
    {USUAL, 64, 64, 0, 0, 0},
    {USUAL, 64, 64, 32, CAPS, BOOL},
    {SECOND, 32, 32, 0, MISALIGNED, 0},

    {USUAL, 128, 128, 0, 0, 0},
    {USUAL, 64, 64, 0, 0, BOOL},
    {SECOND, 128, 128, 0, SCALES, F32},
    {USUAL, 128, 128, 0, CAPS, 0},
    {USUAL, 32, 32, 16, 0, 0},
    {USUAL, 64, 64, 64, 0, 0},
    {USUAL, 128, 128, 128, 0, 0},
    {SECOND, 80, 80, 0, 0, 0},
    {USUAL, 192, 128, 0, 0, 0},
    {USUAL, 256, 256, 0, 0, 0},
    {THIRD, 576, 576, 0, 0, 0},
};
/* clang-format on */

enum { BRIEF_PROGRAMS = 6, BRIEF_BACKWARD_PROGRAMS = 3, SMALL_CASE_TERMS = 1000 * 1000 };

static int padded(int64_t width)
{
    static const int widths[] = {32, 64, 80, 96, 128, 192, 256, 576};
    const int *found = widths;
    while (*found < width)
        found++;
    return *found;
}

static unsigned flags_of(const attention_case *spec)
{
    static const unsigned outs[] = {0, NEXT_OUT, LAST_OUT};
    const sweep_form awkward = TRANSPOSED | STEPPED | REVERSED_COLS | SAME_COLS | ALIGN_8 |
                               ALIGN_4 | ALIGN_2 | PLUS_1 | PLUS_2;
    const int64_t tokens = spec->m / (spec->packs_queries && spec->z ? spec->z : 1);
    const bool has_own_layouts = spec->layout.block && !spec->layout.has_one_head;
    unsigned flags = spec->is_backward ? 0 : outs[(spec->out_dtype + 3 - spec->dtype) % 3];
    if (!spec->is_backward && (tokens <= 16 || tokens * (has_own_layouts ? 1 : spec->group) <= 64))
        flags |= DECODES;
    if ((spec->q | spec->k | spec->v | spec->out | spec->d_out | spec->gradients) & awkward ||
        (spec->d | spec->dv) % 8 || (spec->z == 0 && spec->shared))
        flags |= MISALIGNED;
    if (spec->softcap != 0)
        return flags | CAPS;
    const bool is_extreme = spec->has_scale && (spec->scale <= 0 || spec->scale > 1e19f);
    return is_extreme || (spec->mask && spec->mask_dtype != BOOL) ? flags | SCALES : flags;
}

static int find_program(const sweep_context *context, const attention_case *given, int type)
{
    const attention_case spec = attention_complete(given);
    const int block = spec.layout.block == 8 ? 16 : spec.layout.block;
    const program needed = {type,
                            padded(spec.d),
                            padded(spec.dv),
                            spec.page_size ? PAGED : block,
                            flags_of(&spec),
                            spec.mask ? spec.mask_dtype : 0};
    const bool is_brief =
        context->request->is_brief || context->request->max_work || context->kind == SPLITTING_UNIT;
    const program *listed = spec.is_backward ? backward_programs : programs;
    const int counts[2][2] = {{SWEEP_COUNT(programs), BRIEF_PROGRAMS},
                              {SWEEP_COUNT(backward_programs), BRIEF_BACKWARD_PROGRAMS}};
    for (int i = 0; i < counts[spec.is_backward][is_brief]; i++)
        if (memcmp(&listed[i], &needed, sizeof needed) == 0)
            return i;
    return -1;
}

/* 0 if the unit has no such type. */
static portile_dtype dtype_of(const sweep_context *context, int type)
{
    static const portile_dtype plain[] = {F32, F16, BF16};
    static const portile_dtype half[] = {BF16, F16, 0};
    if (context->kind == SPLITTING_UNIT)
        return type == USUAL ? F32 : 0;
    return context->kind == PLAIN_UNIT ? plain[type] : half[type];
}

/* "cpu" compiles nothing, so there it is the reference's time that limits a case to one type. */
static bool runs_on_host(const sweep_context *context, const attention_case *given, int type)
{
    const attention_case spec = attention_complete(given);
    const int64_t facts[] = {spec.m, spec.n, spec.d, spec.offset, spec.is_causal, spec.mask};
    const uint64_t hash = sweep_hash(facts, sizeof facts) >> 8;
    return spec.z * spec.h * spec.m * spec.n * (spec.d + spec.dv) <= SMALL_CASE_TERMS ||
           (int)((hash + (uint64_t)context->unit[3]) % (dtype_of(context, THIRD) ? 3 : 2)) == type;
}

/* The case's program, or its type on "cpu". Negative if there are not that many choices. */
static int choose(const sweep_context *context, attention_case *spec, int choice)
{
    for (int type = USUAL; type <= THIRD; type++) {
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
