/* Packs k_cross_mm's keys and values as panels.cl describes. A work-group takes one stretch. It
 * packs it as SCALED, and again if it has found that way too inaccurate. */
#include "cl/gemm/pairs/panels.cl"
#include "cl/tile/range.cl"

/* It takes 32 columns at a time, and several work-items share each. */
#define SHARERS (ITEMS / 32)
#define OWN_COLUMN ((uint)get_local_id(0) % 32)
#define OWN_SHARE ((uint)get_local_id(0) / 32)
#define OWN_TERMS (STRETCH / SHARERS)

/* Lifted, even the last bit of a subnormal value is one that bf16 has. */
#define LIFT 0x1p16f
#define LIFTED_BELOW 0x1p23f

typedef struct packer {
    __global key_block *keys; /* of the work-item's panel */
    long origins[2];          /* at the work-item's first term */
    int terms, own_terms;     /* that exist; the second may be negative */
    int way;
    float lift; /* the scale of every column, unless the way is SCALED */
    /* What the passes find. */
    uint most_small[2]; /* values in any one column of each side */
    range finite;
} packer;

typedef struct column_notes {
    float largest[SHARERS][32];
    uint small[SHARERS][32];
} column_notes;

/* Also counts the column's small values. One that can't be scaled has only those. */
INLINE float choose_scale(packer *by, int side, const float *values, __local column_notes *notes)
{
    float largest = 0;
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++)
        largest = fmax(largest, fabs(values[i]));
    if (STAYS_IN_BF16) {
        by->most_small[side] |= largest < LIFTED_BELOW ? 0 : STRETCH;
        return LIFT;
    }
    notes->largest[OWN_SHARE][OWN_COLUMN] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int share = 0; share < SHARERS; share++)
        largest = fmax(largest, notes->largest[share][OWN_COLUMN]);
    const int exponent = (int)(as_uint(largest) >> 23) - 127, limit = side == A ? 40 : 100;
    const bool fits = exponent >= -limit && exponent <= limit;
    const int top = side == A ? 7 : 15;
    const float scale = fits ? power_of_two(top - 1 - exponent) : 1;
    const float least_large = power_of_two(fits ? exponent - 5 : 0);
    uint small = max(by->own_terms, 0);
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++)
        small -= fabs(values[i]) >= least_large;
    notes->small[OWN_SHARE][OWN_COLUMN] = small;
    barrier(CLK_LOCAL_MEM_FENCE);
    small = 0;
    UNROLL
    for (int share = 0; share < SHARERS; share++)
        small += notes->small[share][OWN_COLUMN];
    if (largest > 0)
        by->most_small[side] = max(by->most_small[side], fits ? small : STRETCH);
    return scale;
}

/* A quad is four terms that one lane multiplies. NVIDIA's lanes have two and two, eight apart. */
INLINE float4 quad_of(const float *values, int which, bool is_for_mma)
{
    const float *spread = values + which / 4 * 16 + which % 4 * 2, *even = values + 4 * which;
    return is_for_mma ? (float4)(spread[0], spread[1], spread[8], spread[9])
                      : (float4)(even[0], even[1], even[2], even[3]);
}

#define FIRST_OWN_TERM (OWN_SHARE * OWN_TERMS % PANEL_TERMS) /* in the panel */

INLINE void store_keys(const packer *by, uint col, const float *values, float factor)
{
    __global key_block *block = by->keys + col / 8;
    const bool is_bf16 = STAYS_IN_BF16 && by->way == SCALED;
    UNROLL
    for (int which = 0; is_bf16 && which < 4; which++)
        block->quads[KEY_PLACE(FIRST_OWN_TERM / 8 + which, col)] = as_float4(
            as_ushort16((float8)(quad_of(values, which, true), quad_of(values, 4 + which, true)))
                .odd);
    UNROLL
    for (int which = 0; !is_bf16 && which < OWN_TERMS / 4; which++)
        block->quads[KEY_PLACE(FIRST_OWN_TERM / 4 + which, col)] =
            quad_of(values, which, ON_MMA && by->way != PLAINLY);
    if (FIRST_OWN_TERM == 0)
        block->factors[col % 8] = factor;
    if (FIRST_OWN_TERM == 0 && col % 8 == 0)
        block->way = by->way;
}

INLINE void store_parts(int way, __global value_panel *panel, uint col, const float *values)
{
    UNROLL
    for (int eight = 0; eight < OWN_TERMS / 8; eight++) {
        uint words[4][3];
        UNROLL
        for (int i = 0; i < 4; i++)
            split_two(way, (float2)(values[8 * eight + 2 * i], values[8 * eight + 2 * i + 1]),
                      words[i]);
        UNROLL
        for (int part = 0; part < PARTS_OF(way, B); part++) {
            if (ON_WGMMA)
                panel->eights[part][FIRST_OWN_TERM / 8 + eight][col] =
                    (uint4)(words[0][part], words[1][part], words[2][part], words[3][part]);
            UNROLL
            for (int i = 0; !ON_WGMMA && i < 8; i++)
                panel->rows[part][FIRST_OWN_TERM + 8 * eight + i][col] =
                    words[i / 2][part] >> i % 2 * 16;
        }
    }
}

INLINE void store_values(const packer *by, __global value_panel *panel, uint col,
                         const float *values, float factor)
{
    if (FIRST_OWN_TERM == 0)
        panel->factors[col] = factor;
    if (by->way == SCALED) {
        store_parts(SCALED, panel, col, values);
    } else if (by->way == IN_PARTS) {
        store_parts(IN_PARTS, panel, col, values);
    } else {
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++)
            panel->whole[FIRST_OWN_TERM + i][col] = values[i];
    }
}

INLINE void pack_side(packer *by, const ptl_cl_gemm *p, int side, const __global element *data,
                      __local column_notes *notes)
{
    const ptl_cl_matrix *x = MATRIX(p, side);
    const uint cols = side == A ? 8 * count_key_blocks(p) : p->n;
    NO_UNROLL
    for (uint col = OWN_COLUMN; col - OWN_COLUMN < cols; col += 32) {
        const __global element *at =
            data + by->origins[side] + (side == A ? col % p->pair_width : col) * x->outer_stride;
        const int count = col < cols ? by->own_terms : 0;
        uint bits[OWN_TERMS];
        if (count == OWN_TERMS) {
            UNROLL
            for (int i = 0; i < OWN_TERMS; i++, at += x->inner_stride)
                bits[i] = *at;
        } else {
            UNROLL
            for (int i = 0; i < OWN_TERMS; i++, at += x->inner_stride)
                bits[i] = i < count ? *at : 0;
        }
        float values[OWN_TERMS];
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++)
            values[i] = to_float(bits[i]);
        const float scale = by->way == SCALED ? choose_scale(by, side, values, notes) : by->lift;
        if (by->way == IN_PARTS) {
            UNROLL
            for (int i = 0; i < OWN_TERMS; i++)
                widen_range(&by->finite, isfinite(values[i]) ? values[i] : 0);
        }
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++)
            values[i] *= scale;
        if (col >= cols || by->own_terms + (int)FIRST_OWN_TERM <= 0)
            continue;
        const float factor = as_float(2 * as_uint(1.0f) - as_uint(scale));
        if (side == A)
            store_keys(by, col, values, factor);
        else
            store_values(by, values_after(p, by->keys) + col / TILE_N, col % TILE_N, values,
                         factor);
    }
}

/* False if the pass just made will do. With bf16's parts, no product of three values may overflow,
 * and none may lose bits that it would keep in f32: either the values are lifted, or none is tiny.
 */
INLINE bool choose_again(packer *by, __local uint *shared)
{
    if (by->way == SCALED) {
        const uint small = 2 * largest_in_group(by->most_small[A], shared) +
                           largest_in_group(by->most_small[B], shared);
        by->way = IN_PARTS;
        return 4 * small > 3 * by->terms;
    }
    if (by->lift == 1)
        return false;
    const range all = join_ranges(by->finite, shared);
    by->lift = 1;
    by->way = all.largest < 0x1p39f && least_of(all) >= 0x1p-34f ? IN_PARTS : PLAINLY;
    return all.largest >= LIFTED_BELOW;
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
pack(const ptl_cl_gemm p, const __global element *restrict a, const __global element *restrict b,
     __global uchar *workspace)
{
    __local column_notes notes;
    __local uint shared;
    ordinal batch = get_group_id(0);
    const int first = take_digit(&batch, count_stretches(&p)) * STRETCH;
    const long own_first = p.first_term + first + OWN_SHARE * OWN_TERMS;
    work w;
    find_batch(&p, batch, &w);
    packer by = {.keys =
                     find_keys(&p, workspace, batch, (first + OWN_SHARE * OWN_TERMS) / PANEL_TERMS),
                 .origins = {w.origin[A] + own_first * p.a.inner_stride,
                             w.origin[B] + own_first * p.b.inner_stride},
                 .terms = left_of(p.first_term + first, p.k, STRETCH),
                 .own_terms = left_of(own_first, p.k, OWN_TERMS),
                 .way = SCALED,
                 .lift = LIFT,
                 .finite = EMPTY_RANGE};
    do {
        pack_side(&by, &p, A, a, &notes);
        pack_side(&by, &p, B, b, &notes);
    } while (choose_again(&by, &shared));
}
