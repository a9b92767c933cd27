/* The portable unit, with no intrinsics, for any architecture. */
#include "cpu/units/unit.h"

#include <math.h>
#include <stdlib.h>

enum { MR = 4, NR = 8 };

/* The compiler maps these to the architecture's baseline vectors, or to plain floats. */
enum { LANES = 4, NR_VECTORS = NR / LANES };
typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

PTL_SPECIALISED vector load(portile_dtype dtype, const void *from)
{
    vector values;
    if (dtype == PORTILE_F32) {
        memcpy(&values, from, sizeof values);
        return values;
    }
    for (int i = 0; i < LANES; i++)
        values[i] = ptl_cpu_load((const char *)from + i * sizeof(uint16_t), dtype);
    return values;
}

PTL_SPECIALISED vector load_part(portile_dtype dtype, const void *from, int count)
{
    if (count == LANES)
        return load(dtype, from);
    vector raw = {0};
    ptl_cpu_copy_few(&raw, from, count * ptl_dtype_size(dtype));
    return load(dtype, &raw);
}

static inline vector load_floats(const float *from)
{
    return load(PORTILE_F32, from);
}

static inline void put_floats(float *to, vector values)
{
    memcpy(to, &values, sizeof values);
}

PTL_SPECIALISED void put_part(portile_dtype dtype, char *to, vector values, int count)
{
    for (int i = 0; i < count; i++, to += ptl_dtype_size(dtype))
        ptl_cpu_store(to, dtype, values[i]);
}

PTL_SPECIALISED void put(portile_dtype dtype, char *to, vector values, bool stream)
{
    (void)stream;
    if (dtype == PORTILE_F32)
        memcpy(to, &values, sizeof values);
    else
        put_part(dtype, to, values, LANES);
}

static inline vector with_quiet_nans(vector values)
{
    for (int i = 0; i < LANES; i++)
        values[i] = isnan(values[i]) ? ptl_cpu_float_of(PTL_CPU_QUIET_NAN) : values[i];
    return values;
}

static void end_streaming(void)
{
}

static inline vector splat(float value)
{
    return (vector){value, value, value, value};
}

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return a * b + sum;
}

static inline vector larger(vector a, vector b)
{
    for (int i = 0; i < LANES; i++)
        a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

static inline float sum_of_lanes(vector values)
{
    return (values[0] + values[2]) + (values[1] + values[3]);
}

static inline void put_four_sums(float *to, const vector four[4])
{
    for (int i = 0; i < 4; i++)
        to[i] = sum_of_lanes(four[i]);
}

#include "cpu/units/vector/activation.h"
#include "cpu/units/vector/attention.h"
#include "cpu/units/vector/attention_backward.h"
#include "cpu/units/vector/layer.h"
#include "cpu/units/vector/rows.h"
#include "cpu/units/vector/taylor.h"

PTL_SPECIALISED void multiply_rows(const ptl_cpu_strip *strip, const ptl_cpu_panel *panel,
                                   int first_row, int rows)
{
    vector acc[MR][NR_VECTORS] = {{{0}}};
    const float *b = panel->values;
    for (int run = 0; run < panel->runs; run++) {
        const float *a = strip->values + first_row * strip->stride + panel->run_starts[run];
        if (strip->starts_in_b)
            b = panel->values + (int64_t)strip->starts_in_b[run] * NR;
        for (int k = 0; k < strip->run_depth; k++, b += NR) {
            PTL_UNROLLED
            for (int r = 0; r < rows; r++) {
                PTL_UNROLLED
                for (int v = 0; v < NR_VECTORS; v++)
                    acc[r][v] += a[r * strip->stride + k] * load_floats(b + v * LANES);
            }
        }
    }
    PTL_UNROLLED
    for (int r = 0; r < rows; r++) {
        PTL_UNROLLED
        for (int v = 0; v < NR_VECTORS; v++) {
            float *to = strip->acc + (first_row + r) * strip->acc_stride + panel->col + v * LANES;
            put_floats(to, strip->accumulate ? acc[r][v] + load_floats(to) : acc[r][v]);
        }
    }
}

static void multiply(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    for (int i = 0; i < count; i++) {
        if (strip->rows == MR) {
            multiply_rows(strip, &panels[i], 0, MR);
            continue;
        }
        for (int r = 0; r < strip->rows; r++)
            multiply_rows(strip, &panels[i], r, 1);
    }
}

/* Whether to walk down the columns, as a row would take each element from another cache line. */
static bool has_closer_rows(const ptl_cpu_view *view, int rows, int cols)
{
    return rows >= MR && cols > 1 && llabs(view->col_stride) >= PTL_CPU_LINE_FLOATS &&
           llabs(view->row_stride) < llabs(view->col_stride);
}

PTL_SPECIALISED void pack_as(portile_dtype dtype, ptl_cpu_view from, int rows, int cols, float *to,
                             int64_t to_stride)
{
    from.dtype = dtype;
    if (has_closer_rows(&from, rows, cols)) {
        for (int c = 0; c < cols; c++) {
            for (int r = 0; r < rows; r++)
                to[r * to_stride + c] = ptl_cpu_load(ptl_cpu_element(&from, r, c), dtype);
        }
        return;
    }
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < cols; c++)
            to[r * to_stride + c] = ptl_cpu_load(ptl_cpu_element(&from, r, c), dtype);
    }
}

void ptl_cpu_scalar_pack(const ptl_cpu_view *from, int rows, int cols, float *to, int64_t to_stride)
{
    FOR_FLOAT_TYPE(from->dtype, pack_as, *from, rows, cols, to, to_stride);
}

/* Moves bits, walking along `from`'s rows. */
PTL_SPECIALISED void move_elements_of(int size, ptl_cpu_view from, ptl_cpu_view to, int rows,
                                      int cols)
{
    for (int r = 0; r < rows; r++) {
        const char *source = ptl_cpu_element(&from, r, 0);
        char *target = ptl_cpu_element(&to, r, 0);
#pragma GCC unroll 4
        for (int c = 0; c < cols; c++)
            memcpy(target + c * to.col_stride * size, source + c * from.col_stride * size, size);
    }
}

void ptl_cpu_scalar_move(const ptl_cpu_view *from, const ptl_cpu_view *to, int rows, int cols)
{
    const int size = ptl_dtype_size(to->dtype);
    if (from->col_stride == 1 && to->col_stride == 1) {
        for (int r = 0; r < rows; r++)
            memcpy(ptl_cpu_element(to, r, 0), ptl_cpu_element(from, r, 0), (size_t)cols * size);
    } else if (size == 4) {
        move_elements_of(4, *from, *to, rows, cols);
    } else if (size == 2) {
        move_elements_of(2, *from, *to, rows, cols);
    } else {
        move_elements_of(size, *from, *to, rows, cols);
    }
}

static void pack_panels(const ptl_cpu_view *from, int depth, int cols, float *to,
                        int64_t panel_stride)
{
    const int whole = cols / NR;
    for (int64_t k = 0; k < depth; k++) {
        const ptl_cpu_view pieces = {ptl_cpu_element(from, k, 0), from->dtype, NR, 1};
        ptl_cpu_scalar_pack(&pieces, whole, NR, to + k * NR, panel_stride);
    }
    if (cols % NR != 0) {
        const ptl_cpu_view rest = ptl_cpu_view_from(from, 0, (int64_t)whole * NR);
        ptl_cpu_scalar_pack(&rest, depth, cols % NR, to + whole * panel_stride, NR);
    }
}

static void pack_pairs(const float *row, const float *others, int rows, int cols, float *to,
                       int64_t stride)
{
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < cols; c++)
            to[r * stride + c] = row[c] * others[r * stride + c];
    }
}

static inline void store_scaled(char *to, portile_dtype dtype, float sum, ptl_cpu_scale scale)
{
    float value = scale.alpha * sum;
    if (scale.beta != 0)
        value = fmaf(scale.beta, ptl_cpu_load(to, dtype), value);
    ptl_cpu_store(to, dtype, value);
}

void ptl_cpu_scalar_epilogue(const float *acc, int64_t acc_stride, int rows, int cols,
                             ptl_cpu_scale scale, const ptl_cpu_view *to)
{
    const ptl_cpu_view out = *to; /* a copy that the stores can't alias */
    if (has_closer_rows(&out, rows, cols)) {
        for (int c = 0; c < cols; c++) {
            for (int r = 0; r < rows; r++)
                store_scaled(ptl_cpu_element(&out, r, c), out.dtype, acc[r * acc_stride + c],
                             scale);
        }
        return;
    }
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < cols; c++)
            store_scaled(ptl_cpu_element(&out, r, c), out.dtype, acc[r * acc_stride + c], scale);
    }
}

/* f32 has over twice the digits of f16 and bf16, so rounding their sum or product twice changes
 * nothing. */
PTL_SPECIALISED void combine_as(portile_dtype dtype, bool multiplies, ptl_cpu_view a,
                                ptl_cpu_view b, ptl_cpu_view out, int rows, int cols)
{
    a.dtype = out.dtype = dtype;
    b.dtype = b.dtype == PORTILE_F32 ? PORTILE_F32 : dtype;
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < cols; c++) {
            const float x = ptl_cpu_load(ptl_cpu_element(&a, r, c), dtype);
            const float y = ptl_cpu_load(ptl_cpu_element(&b, r, c), b.dtype);
            ptl_cpu_store(ptl_cpu_element(&out, r, c), dtype, multiplies ? x * y : x + y);
        }
    }
}

void ptl_cpu_scalar_add(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out,
                        int rows, int cols, bool bypass_cache)
{
    (void)bypass_cache;
    FOR_FLOAT_TYPE(out->dtype, combine_as, false, *a, *b, *out, rows, cols);
}

void ptl_cpu_scalar_mul(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out,
                        int rows, int cols, bool bypass_cache)
{
    (void)bypass_cache;
    FOR_FLOAT_TYPE(out->dtype, combine_as, true, *a, *b, *out, rows, cols);
}

void ptl_cpu_install_scalar(ptl_cpu_unit *unit)
{
    *unit = (ptl_cpu_unit){
        .tile = {.unit = "scalar", .m = 32, .k = 256, .mr = MR, .nr = NR},
        .encoding = {.terms_per_word = 1, .b_parts = 1, .word_group = 1},
        .steps_per_carry = 4096,
        .multiply = multiply,
        .multiply_sparse_a = multiply,
        .pack = ptl_cpu_scalar_pack,
        .pack_panels = pack_panels,
        .pack_pairs = pack_pairs,
        .move = ptl_cpu_scalar_move,
        .move_uncached = ptl_cpu_scalar_move,
        .activate = activate,
        .epilogue = ptl_cpu_scalar_epilogue,
        .add = ptl_cpu_scalar_add,
        .mul = ptl_cpu_scalar_mul,
        .rows = &row_functions,
        .layer = &layer_kernels,
        .attention = attention_kernels("scalar"),
        .gradients = gradient_kernels(),
        .taylor = &taylor_kernels,
    };
}
