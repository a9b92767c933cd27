#include "cpu/taylor/features.h"

void ptl_cpu_taylor_begin_steps(ptl_cpu_taylor_step *step, const ptl_cpu_taylor_shape *shape)
{
    const bool skips_the_one = shape->kind == PTL_CPU_K_CROSS_BACKWARD;
    step->shape = shape;
    step->first = step->count = 0;
    step->factor = skips_the_one ? 1 : 0;
    step->other = skips_the_one ? 2 : 0;
}

bool ptl_cpu_taylor_take_step(ptl_cpu_taylor_step *step, int limit)
{
    const bool has_later_others = step->shape->kind == PTL_CPU_K_CROSS_BACKWARD;
    step->first += step->count;
    step->count = (int)ptl_min(limit, step->shape->features - step->first);
    step->runs = 0;
    for (int left = step->count; left > 0;) {
        const int end = 1 + (has_later_others ? step->shape->width : step->factor);
        const int count = (int)ptl_min(end - step->other, left);
        step->run[step->runs++] = (ptl_cpu_taylor_run){step->factor, step->other, count};
        left -= count;
        step->other += count;
        if (step->other == end) {
            step->factor++;
            step->other = has_later_others ? step->factor + 1 : 0;
        }
    }
    return step->count > 0;
}

void ptl_cpu_taylor_halve_squares(const ptl_cpu_taylor_step *step, float *values,
                                  int64_t feature_stride, int count, int64_t stride)
{
    for (int i = 0, end = 0; i < step->runs; i++) {
        const ptl_cpu_taylor_run run = step->run[i];
        end += run.count;
        if (run.factor == 0 || run.first_other + run.count - 1 != run.factor)
            continue;
        for (int c = 0; c < count; c++)
            values[(end - 1) * feature_stride + c * stride] /= 2;
    }
}
