/* A unit's table for attention, and its reading of masks. The scalar unit includes this too, so
 * besides what rows.h uses, attention has only load, load_part and put_four_sums. */
#ifndef PTL_CPU_UNITS_VECTOR_ATTENTION_H
#define PTL_CPU_UNITS_VECTOR_ATTENTION_H

#include "cpu/units/vector/attention_flat.h"
#include "cpu/units/vector/attention_nonfinite.h"
#include "cpu/units/vector/attention_tall.h"
#include "cpu/units/vector/attention_weights.h"

/* These loops are plain enough for the compiler to use the unit's vectors. */
static int read_bool_mask(const uint8_t *restrict mask, int64_t stride, int count,
                          float *restrict bias)
{
    int shown = 0;
    for (int i = 0; i < count; i++) {
        const int shows = mask[i * stride] != 0;
        bias[i] = ptl_cpu_float_of((uint32_t)(shows - 1) & ptl_cpu_bits_of(-INFINITY));
        shown += shows;
    }
    return (shown > 0 ? PTL_CPU_MASK_SHOWS : 0) | (shown < count ? PTL_CPU_MASK_HIDES : 0);
}

static int effects_of_bias(const float *bias, int count)
{
    int hidden = 0;
    int zeros = 0;
    for (int i = 0; i < count; i++) {
        hidden += bias[i] == -INFINITY;
        zeros += bias[i] == 0;
    }
    return (hidden < count ? PTL_CPU_MASK_SHOWS : 0) | (hidden > 0 ? PTL_CPU_MASK_HIDES : 0) |
           (hidden + zeros < count ? PTL_CPU_MASK_ADDS : 0);
}

PTL_SPECIALISED void widen_mask(portile_dtype dtype, const ptl_cpu_view *mask, int count,
                                float *bias)
{
    const int64_t stride = mask->col_stride * ptl_dtype_size(dtype);
    int i = 0;
    for (; mask->col_stride == 1 && i + LANES <= count; i += LANES)
        put_floats(bias + i, load(dtype, mask->data + i * stride));
    for (; i < count; i++)
        bias[i] = ptl_cpu_load(mask->data + i * stride, dtype);
}

static int read_mask(const ptl_cpu_view *mask, int count, float *bias)
{
    if (mask->dtype == PORTILE_BOOL && mask->col_stride == 1)
        return read_bool_mask((const uint8_t *)mask->data, 1, count, bias);
    if (mask->dtype == PORTILE_BOOL)
        return read_bool_mask((const uint8_t *)mask->data, mask->col_stride, count, bias);
    FOR_FLOAT_TYPE(mask->dtype, widen_mask, mask, count, bias);
    return effects_of_bias(bias, count);
}

static ptl_cpu_attention_kernels attention_kernels(const char *unit)
{
    return (ptl_cpu_attention_kernels){
        .lanes = NR,
        .flat = {.unit = unit,
                 .block_rows = 64,
                 .key_group = PTL_CPU_TILE_KEYS,
                 .query_dtype = PORTILE_F32,
                 .score = score_flat,
                 .weigh = weigh_logits,
                 .add_values = add_values_flat},
        .tall = {.unit = unit,
                 .block_rows = 256,
                 .key_group = 1,
                 .query_dtype = PORTILE_F32,
                 .pack = pack_key_tile,
                 .score = score_tall,
                 .weigh = weigh_logits,
                 .add_values = add_values_tall},
        .make_logits = make_attention_logits,
        .read_mask = read_mask,
        .take_nonfinite = take_nonfinite,
        .add_nonfinite = add_nonfinite,
    };
}

#endif
