/* Two views meet if a sum of bounded multiples of their strides hits one value. That is NP-hard in
 * general, but views cut from one array nest, and a pruned search settles them in a few steps. */
#include "overlap.h"

#include <stdlib.h>

enum { MAX_TERMS = 2 * PORTILE_MAX_RANK + 2, SEARCH_STEPS = 1 << 20 };

typedef enum answer { NO, YES, UNDECIDED } answer;

typedef struct term {
    int64_t stride, most;
} term;

/* The sum of stride*x over the terms, each x from 0 to `most`. Strides are positive and rise. */
typedef struct sum {
    int count;
    term terms[MAX_TERMS];
} sum;

static void add_term(sum *s, int64_t stride, int64_t most)
{
    if (stride == 0 || most == 0)
        return;
    int at = s->count++;
    for (; at > 0 && s->terms[at - 1].stride > llabs(stride); at--)
        s->terms[at] = s->terms[at - 1];
    s->terms[at] = (term){llabs(stride), most};
}

/* A term whose steps a finer one fills in completely becomes part of that one. */
static void merge_terms(sum *s)
{
    int kept = 0;
    for (int i = 0; i < s->count; i++) {
        const term next = s->terms[i];
        int finer = 0;
        while (finer < kept && (next.stride % s->terms[finer].stride != 0 ||
                                next.stride / s->terms[finer].stride > s->terms[finer].most + 1))
            finer++;
        if (finer < kept)
            s->terms[finer].most += next.stride / s->terms[finer].stride * next.most;
        else
            s->terms[kept++] = next;
    }
    s->count = kept;
}

/* reach[i] is the most that the terms before i add up to. The depth is at most MAX_TERMS. */
// NOLINTNEXTLINE(misc-no-recursion)
static answer search(const sum *s, const int64_t *reach, int count, int64_t target, int *steps)
{
    if (count == 0)
        return target == 0 ? YES : NO;
    /* The coarser terms only make multiples of their common divisor; the rest must bridge the gap.
     */
    int64_t divisor = 0;
    for (int i = count - 1; i >= 0 && divisor != 1; i--) {
        divisor = ptl_gcd(s->terms[i].stride, divisor);
        if (target % divisor > reach[i])
            return NO;
    }
    const term coarsest = s->terms[count - 1];
    const int64_t least = ptl_ceil_div(ptl_max(target - reach[count - 1], 0), coarsest.stride);
    for (int64_t x = ptl_min(coarsest.most, target / coarsest.stride); x >= least; x--) {
        if (--*steps < 0)
            return UNDECIDED;
        const answer found = search(s, reach, count - 1, target - x * coarsest.stride, steps);
        if (found != NO)
            return found;
    }
    return NO;
}

static answer can_hit(sum *s, int64_t target)
{
    if (target < 0)
        return NO;
    merge_terms(s);
    int64_t reach[MAX_TERMS + 1] = {0};
    for (int i = 0; i < s->count; i++)
        reach[i + 1] = reach[i] + s->terms[i].stride * s->terms[i].most;
    int steps = SEARCH_STEPS;
    return search(s, reach, s->count, target, &steps);
}

/* Two indices meet if, at the coarsest axis where they differ, the finer axes undo the step. */
static answer overlaps_itself(const ptl_view *view)
{
    sum axes = {0};
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] == 0)
            return YES;
        add_term(&axes, view->strides[axis], view->shape[axis] - 1);
    }
    int64_t reach = 0;
    for (int i = 0; i < axes.count; i++) {
        const term coarsest = axes.terms[i];
        if (coarsest.stride <= reach) {
            sum differences = {0};
            add_term(&differences, coarsest.stride, coarsest.most - 1);
            for (int finer = 0; finer < i; finer++)
                add_term(&differences, axes.terms[finer].stride, 2 * axes.terms[finer].most);
            const answer found = can_hit(&differences, reach - coarsest.stride);
            if (found != NO)
                return found;
        }
        reach += coarsest.stride * coarsest.most;
    }
    return NO;
}

static uint64_t address_of(const ptl_view *view, int64_t offset)
{
    return view->memory->origin + (uint64_t)(offset * view->element_bytes);
}

static void add_view_terms(sum *s, const ptl_view *view, int grain)
{
    const int grains = view->element_bytes / grain;
    add_term(s, 1, grains - 1);
    for (int axis = 0; axis < view->rank; axis++)
        add_term(s, view->strides[axis] * grains, view->shape[axis] - 1);
}

/* Walks up from the start of one view and down from the end of the other. */
static answer share_elements(const ptl_view *a, const ptl_view *b)
{
    if (a->count == 0 || b->count == 0 || a->memory->space != b->memory->space)
        return NO;
    const uint64_t a_start = address_of(a, a->lowest);
    const uint64_t b_end = address_of(b, b->highest + 1);
    if (a_start >= b_end || address_of(b, b->lowest) >= address_of(a, a->highest + 1))
        return NO;
    /* Elements are aligned to their size, so both views start and end on the smaller one's. */
    const int grain = (int)ptl_min(a->element_bytes, b->element_bytes);
    sum both = {0};
    add_view_terms(&both, a, grain);
    add_view_terms(&both, b, grain);
    return can_hit(&both, (int64_t)(b_end - a_start) / grain - 1);
}

static portile_status check_readable(const ptl_view *view)
{
    if (!view->memory->readable)
        return ptl_fail(PORTILE_INVALID, "%s has to be read, but its cl_mem is write-only",
                        view->name);
    return PORTILE_OK;
}

static portile_status check_writable(const ptl_view *view)
{
    if (!view->memory->writable)
        return ptl_fail(PORTILE_INVALID, "%s has to be written, but its cl_mem is read-only",
                        view->name);
    const answer found = view->count > 1 ? overlaps_itself(view) : NO;
    if (found == NO)
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "%s %s itself: it has shape %s and strides %s, and each element that is "
                    "written needs its own place",
                    view->name, found == YES ? "overlaps" : "may overlap", PTL_SHAPE_OF(view),
                    ptl_format_shape(view->rank, view->strides).text);
}

portile_status ptl_check_disjoint(const ptl_view *output, const ptl_view *input)
{
    const answer found = share_elements(output, input);
    if (found == NO)
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "%s (offset %lld, shape %s) %s %s (offset %lld, shape %s) in memory; they must "
                    "share no element",
                    output->name, (long long)output->offset, PTL_SHAPE_OF(output),
                    found == YES ? "overlaps" : "may overlap", input->name,
                    (long long)input->offset, PTL_SHAPE_OF(input));
}

bool ptl_is_same_view(const ptl_view *output, const ptl_view *input)
{
    if (output->memory->space != input->memory->space || output->dtype != input->dtype ||
        output->count != input->count || input->rank > output->rank ||
        address_of(output, output->offset) != address_of(input, input->offset))
        return false;
    const int missing = output->rank - input->rank;
    for (int axis = 0; axis < input->rank; axis++) {
        if (input->shape[axis] != output->shape[missing + axis] ||
            input->strides[axis] != output->strides[missing + axis])
            return false;
    }
    return true;
}

static portile_status check_output(const ptl_view *views, int count, const ptl_view *output)
{
    PTL_TRY(check_writable(output));
    for (const ptl_view *other = views; other < views + count; other++) {
        /* Two outputs are compared once, in the later one's turn. */
        const bool is_exempt =
            other->role & PTL_WRITTEN
                ? other >= output
                : output->role & other->role & PTL_IN_PLACE && ptl_is_same_view(output, other);
        if (!is_exempt)
            PTL_TRY(ptl_check_disjoint(output, other));
    }
    return PORTILE_OK;
}

portile_status ptl_check_access(const ptl_view *views, int count)
{
    for (const ptl_view *view = views; view < views + count; view++) {
        if (view->role & PTL_READ)
            PTL_TRY(check_readable(view));
        if (view->role & PTL_WRITTEN)
            PTL_TRY(check_output(views, count, view));
    }
    return PORTILE_OK;
}
