/* The bottom of bf16's range on a unit that takes subnormals as zero. The unit imitates AMX's
 * encodings and flushing in plain C, so that this runs on any host. */
#include "cpu/runtime/device.h"
#include "cpu/units/lift.h"
#include "src/handles.h"
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

FIXTURE(open_cpu, close_cpu)

enum { NR = 32 };

static ptl_cpu_encoding encoding;
static atomic_long multiply_adds;
static atomic_long streamed; /* elements */

static uint32_t bits_at(const ptl_cpu_view *from, int64_t row, int64_t col)
{
    return *(const uint16_t *)ptl_cpu_element(from, row, col);
}

static unsigned least_magnitude(const ptl_cpu_view *from, int64_t rows, int64_t cols)
{
    unsigned least = 0x7fff;
    for (int64_t i = 0; i < rows * cols; i++) {
        const unsigned bits = bits_at(from, i / cols, i % cols) & 0x7fffU;
        least = bits > 0 && bits < least ? bits : least;
    }
    return least;
}

static float word_at(const ptl_cpu_view *from, int line, int word, int depth)
{
    const int k = word * encoding.terms_per_word;
    const int next = k + encoding.terms_per_word - 1;
    return ptl_cpu_float_of((k < depth ? bits_at(from, line, k) : 0) |
                            (next < depth ? bits_at(from, line, next) << 16 : 0));
}

static void encode_rows(const ptl_cpu_view *from, int rows, int cols, float *to, int64_t stride)
{
    for (int r = 0; r < rows; r++)
        for (int word = 0; word < ptl_cpu_words(&encoding, cols); word++)
            to[r * stride + word] = word_at(from, r, word, cols);
}

static void encode_panels(const ptl_cpu_view *from, int depth, int cols, float *to, int64_t stride)
{
    const ptl_cpu_view columns = {from->data, from->dtype, 1, from->row_stride};
    for (int c = 0; c < cols; c++)
        for (int word = 0; word < ptl_cpu_words(&encoding, depth); word++)
            to[c / NR * stride + (int64_t)word * NR + c % NR] = word_at(&columns, c, word, depth);
}

static void encode_pairs(const float *row, const float *others, int rows, int cols, float *to,
                         int64_t stride)
{
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < ptl_cpu_words(&encoding, cols); c++) {
            const float pair = c < cols ? row[c] * others[r * stride + c] : 0;
            const bool has_low = ptl_cpu_bits_of(pair) & 0xffff;
            const uint32_t high = ptl_cpu_bits_of(has_low ? pair : pair / 2) & 0xffff0000;
            to[r * stride + c] =
                ptl_cpu_float_of(high | ptl_cpu_bits_of(pair - ptl_cpu_float_of(high)) >> 16);
        }
    }
}

static float flushed(float value)
{
    return fabsf(value) < FLT_MIN ? 0 : value;
}

static float add_word(float sum, float a, float b)
{
    for (int shift = 0; shift <= 16; shift += 16) {
        const float x = flushed(ptl_cpu_float_of(ptl_cpu_bits_of(a) >> shift << 16));
        const float y = flushed(ptl_cpu_float_of(ptl_cpu_bits_of(b) >> shift << 16));
        sum = flushed(sum + flushed(x * y));
    }
    return sum;
}

static void multiply(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    const int depth = strip->run_depth;
    for (const ptl_cpu_panel *panel = panels; panel < panels + count; panel++) {
        multiply_adds += (long)strip->rows * panel->cols * panel->runs * depth * 2;
        for (int i = 0; i < strip->rows * panel->cols; i++) {
            const float *a = strip->values + i / panel->cols * strip->stride;
            float *acc =
                strip->acc + i / panel->cols * strip->acc_stride + panel->col + i % panel->cols;
            float sum = strip->accumulate ? *acc : 0;
            for (int k = 0; k < panel->runs * depth; k++)
                sum = add_word(sum, a[panel->run_starts[k / depth] + k % depth],
                               panel->values[k * NR + i % panel->cols]);
            *acc = sum;
        }
    }
}

static unsigned stream_past(const ptl_cpu_stream *stream, bool is_a)
{
    const ptl_cpu_view *large = &stream->large;
    const ptl_cpu_view columns = {large->data, large->dtype, 1, large->row_stride};
    streamed += (long)stream->depth * (is_a ? stream->rows : stream->cols);
    for (int i = 0; i < stream->rows * stream->cols; i++) {
        const int r = i / stream->cols;
        const int c = i % stream->cols;
        float *acc = stream->acc + r * stream->acc_stride + c;
        float sum = stream->accumulate ? *acc : 0;
        for (int64_t k = 0; k < ptl_cpu_words(&encoding, stream->depth); k++) {
            const float word =
                word_at(is_a ? large : &columns, is_a ? r : c, (int)k, stream->depth);
            sum = add_word(sum, word,
                           is_a ? stream->panels[c / NR * stream->panel_stride + k * NR + c % NR]
                                : stream->packed_a[r * stream->a_stride + k]);
        }
        *acc = sum;
    }
    return is_a ? least_magnitude(large, stream->rows, stream->depth)
                : least_magnitude(large, stream->depth, stream->cols);
}

static unsigned stream_a(const ptl_cpu_stream *stream)
{
    return stream_past(stream, true);
}

static unsigned stream_b(const ptl_cpu_stream *stream)
{
    return stream_past(stream, false);
}

static bool imitate_amx(const ptl_gemm *product, bool is_forced, ptl_cpu_unit *unit)
{
    (void)is_forced;
    encoding = (ptl_cpu_encoding){product->a.kind == PTL_PAIRS ? 1 : 2, 1, 16};
    unit->tile = (ptl_cpu_tile){.unit = "imitated", .m = 64, .k = 256, .mr = NR, .nr = NR};
    unit->encoding = encoding;
    unit->multiply = multiply;
    unit->row_times_rows = unit->row_times_columns = NULL;
    unit->encode_rows = encode_rows;
    unit->pack_panels = encode_panels;
    unit->pack_pairs = encode_pairs;
    unit->least_magnitude = least_magnitude;
    unit->least_headroom = ptl_cpu_least_headroom;
    unit->lift = ptl_cpu_lift_words;
    unit->stream_a = stream_a;
    unit->stream_b = stream_b;
    unit->steps_per_carry = 32;
    return true;
}

static void use_imitation(bool is_used)
{
    ((ptl_cpu_device *)cpu_device->state)->unit.take_over = is_used ? imitate_amx : NULL;
    multiply_adds = 0;
    streamed = 0;
}

static bool ran_on_imitation(void)
{
    return strstr(portile_last_kernel(), "imitated") != NULL;
}

LOOP_TEST(lifting_is_exact_for_every_bf16, 3)
{
    const int exponent = (const int[]){7, 21, 32}[_i];
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        const float value = ptl_cpu_float_of(bits << 16);
        const float expected = ldexpf(value, exponent);
        float word = ptl_cpu_float_of(bits * 0x10001);
        ptl_cpu_lift_words(&word, 1, exponent);
        const uint32_t found = ptl_cpu_bits_of(word);
        const bool is_right = isnan(value) ? isnan(ptl_cpu_float_of(found << 16))
                                           : found << 16 == ptl_cpu_bits_of(expected);
        if (isinf(expected) == isinf(value) && !(is_right && found >> 16 == found % 0x10000))
            ck_abort_msg("%#x became %#x", bits, found);
    }
}

/* Small integers times 2^exponent, so that any order of summing is exact. The first row is zero. */
static portile_tensor integers(portile_dtype dtype, int64_t rows, int64_t cols, int exponent)
{
    void *data = calloc((size_t)(rows * cols), sizeof(float));
    for (int64_t i = cols; i < rows * cols; i++)
        sweep_store(dtype, data, i, ldexp((double)(i * i % 10007 % 15 - 7), exponent));
    portile_tensor made = make_matrix(cpu_device, dtype, rows, cols, data);
    free(data);
    return (portile_tensor){.dtype = dtype,
                            .rank = 4,
                            .shape = {1, 1, rows, cols},
                            .strides = {0, 0, cols, 1},
                            .buffer = made.buffer};
}

static void set_last(const portile_tensor *matrix, int64_t count, double value)
{
    uint16_t bits = 0;
    sweep_store(PORTILE_BF16, &bits, 0, value);
    for (int64_t i = 1; i <= count; i++)
        assert_ok(portile_buffer_write(matrix->buffer, portile_buffer_size(matrix->buffer) - 2 * i,
                                       &bits, sizeof bits));
}

enum { PLAIN, TRANSPOSED, WITH_BETA, NARROW, SDD, DSD, DDS, PAIRS, FORMS };

static const struct {
    int a, b;        /* the operands' exponents */
    int pair_a;      /* a's, if its pairs are multiplied */
    float last_of_b; /* or 0 */
    bool leaves_no_room;
} ranges[] = {
    {-133, 0, -66, 0, false},          {0, -133, 0, 0, false},
    {-133, 110, -74, 0, false},        {-74, -75, -37, 0, false},
    {-133, -16, -66, INFINITY, false}, {-133, -133, -133, 0, false},
    {0, -133, 0, 0x1p118F, true},
};

enum { SIDE = 96, BLOCK = 16, BLOCKS = SIDE / BLOCK, ODD_DEPTH = 301, PAIR_WIDTH = 10 };

static void make_blocks(portile_tensor *x)
{
    const int64_t shape[] = {1, (int64_t)BLOCKS * BLOCKS, BLOCK, BLOCK};
    const int64_t strides[] = {0, (int64_t)BLOCK * BLOCK, BLOCK, 1};
    memcpy(x->shape, shape, sizeof shape);
    memcpy(x->strides, strides, sizeof strides);
}

/* A batch of matrices with eight columns. */
static void make_narrow(portile_tensor *x)
{
    x->shape[1] = SIDE / 8;
    x->shape[3] = x->strides[2] = 8;
    x->strides[1] = 8 * x->shape[2];
}

static void multiply_sparsely(int kind, portile_tensor *a, portile_tensor *b, portile_tensor *c)
{
    uint8_t mask[BLOCKS * BLOCKS];
    memset(mask, 1, sizeof mask);
    portile_layout *layout = NULL;
    assert_ok(portile_layout_create(cpu_device, mask, 1, BLOCKS, BLOCKS, BLOCK, &layout));
    portile_tensor *const sparse[] = {c, a, b};
    const portile_blocksparse_mode modes[] = {PORTILE_SDD, PORTILE_DSD, PORTILE_DDS};
    make_blocks(sparse[kind - SDD]);
    assert_ok(portile_blocksparse_matmul(cpu_device, layout, modes[kind - SDD], a, b, c, NULL));
    portile_layout_release(layout);
}

static void run_form(int kind, int range, float *result)
{
    const int64_t k = kind >= SDD && kind <= DDS ? SIDE : ODD_DEPTH;
    const int64_t m = kind == PAIRS ? PAIR_WIDTH : SIDE;
    const int exponent = kind == PAIRS ? ranges[range].pair_a : ranges[range].a;
    portile_tensor a = kind == PAIRS || kind == TRANSPOSED ? integers(PORTILE_BF16, k, m, exponent)
                                                           : integers(PORTILE_BF16, m, k, exponent);
    portile_tensor b = kind == TRANSPOSED ? integers(PORTILE_BF16, SIDE, k, ranges[range].b)
                                          : integers(PORTILE_BF16, k, SIDE, ranges[range].b);
    portile_tensor c = integers(PORTILE_F32, SIDE, SIDE, -140);
    set_last(&b, ranges[range].last_of_b != 0, ranges[range].last_of_b);
    if (kind == TRANSPOSED) {
        assert_ok(portile_tensor_transpose(&a, 2, 3, &a));
        assert_ok(portile_tensor_transpose(&b, 2, 3, &b));
    }
    if (kind == NARROW) {
        make_narrow(&b);
        make_narrow(&c);
    }
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.beta = kind == WITH_BETA ? 2 : 0;
    if (kind == PAIRS) {
        c.shape[2] = PAIR_WIDTH * (PAIR_WIDTH - 1) / 2;
        assert_ok(portile_k_cross_mm(cpu_device, &a, &b, &c, NULL));
    } else if (kind < SDD) {
        assert_ok(portile_matmul(cpu_device, &a, &b, &c, &options));
    } else {
        multiply_sparsely(kind, &a, &b, &c);
    }
    assert_ok(portile_buffer_read(c.buffer, 0, result, portile_buffer_size(c.buffer)));
    portile_buffer_release(a.buffer);
    portile_buffer_release(b.buffer);
    portile_buffer_release(c.buffer);
}

LOOP_TEST(tiny_values_stay_on_the_unit_and_keep_their_results, FORMS *COUNT(ranges))
{
    static float expected[SIDE * SIDE];
    static float found[SIDE * SIDE];
    use_imitation(false);
    run_form(_i % FORMS, _i / FORMS, expected);
    use_imitation(true);
    run_form(_i % FORMS, _i / FORMS, found);
    ck_assert_int_eq(ran_on_imitation(), !ranges[_i / FORMS].leaves_no_room);
    for (int i = 0; i < SIDE * SIDE; i++)
        if (found[i] != expected[i] && !(isnan(found[i]) && isnan(expected[i])))
            ck_abort_msg("element %d is %a, not %a", i, found[i], expected[i]);
}

/* Softmax leaves a few weights at the bottom of the range, in rows whose results are far above. */
LOOP_TEST(a_product_runs_again_only_if_underflow_could_matter, 7)
{
    enum { ROWS = 70, DEPTH = 64, COLS = 50 };
    static const struct {
        double value;
        int count; /* of such values, at the end of a, which is otherwise 1 */
        float alpha;
        int runs;
        bool moves_to_another_unit;
    } cases[] = {
        {0x1p-126, DEPTH - 1, 1, 1, false},
        {0x1p-126, DEPTH - 1, 0x1p-100F, 1, false},
        {0x1p-100, DEPTH, 1, 1, false},
        {0x1p-126, DEPTH, 1, 2, false},
        {0x1p-126, DEPTH, 0x1p100F, 2, false},
        {0x1p-127, 1, 1, 2, false},
        {0x1p-126, DEPTH, 0x1.000002p-120F, 1, true},
    };
    use_imitation(true);
    const portile_tensor a = integers(PORTILE_BF16, ROWS, DEPTH, 0);
    const portile_tensor b = integers(PORTILE_BF16, DEPTH, COLS, 0);
    const portile_tensor c = integers(PORTILE_BF16, ROWS, COLS, 0);
    set_last(&a, (int64_t)ROWS * DEPTH, 1);
    set_last(&b, (int64_t)DEPTH * COLS, 0x1p-4);
    set_last(&a, cases[_i].count, cases[_i].value);
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.alpha = cases[_i].alpha;
    assert_ok(portile_matmul(cpu_device, &a, &b, &c, &options));
    ck_assert_int_eq(multiply_adds, (long)cases[_i].runs * ROWS * DEPTH * COLS);
    ck_assert_int_eq(!ran_on_imitation(), cases[_i].moves_to_another_unit);
    portile_buffer_release(a.buffer);
    portile_buffer_release(b.buffer);
    portile_buffer_release(c.buffer);
}

/* With the weight in either order. A lone subnormal, in either operand, meets a large value. */
LOOP_TEST(few_rows_read_their_weight_once_and_find_a_subnormal, 24)
{
    enum { ROWS = 3, COLS = 261, NOWHERE = 0, IN_ROWS = 1 };
    const bool is_transposed = _i & 1;
    const int64_t depth = _i & 2 ? 2100 : ODD_DEPTH;
    const float beta = _i & 4 ? 2 : 0;
    const int place = _i / 8;
    static float results[2][ROWS * COLS];
    for (int is_imitated = 0; is_imitated < 2; is_imitated++) {
        use_imitation(is_imitated);
        const portile_tensor a = integers(PORTILE_BF16, ROWS, depth, 0);
        portile_tensor b = is_transposed ? integers(PORTILE_BF16, COLS, depth, 0)
                                         : integers(PORTILE_BF16, depth, COLS, 0);
        const portile_tensor c = integers(PORTILE_F32, ROWS, COLS, place == NOWHERE ? 0 : -60);
        if (place != NOWHERE) {
            const portile_tensor *tiny = place == IN_ROWS ? &a : &b;
            set_last(tiny, portile_buffer_size(tiny->buffer) / 2, 0);
            set_last(tiny, 1, 0x1p-130);
            set_last(place == IN_ROWS ? &b : &a, 1, 0x1p70);
        }
        if (is_transposed)
            assert_ok(portile_tensor_transpose(&b, 2, 3, &b));
        portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
        options.beta = beta;
        assert_ok(portile_matmul(cpu_device, &a, &b, &c, &options));
        assert_ok(portile_buffer_read(c.buffer, 0, results[is_imitated], sizeof *results));
        portile_buffer_release(a.buffer);
        portile_buffer_release(b.buffer);
        portile_buffer_release(c.buffer);
    }
    ck_assert(ran_on_imitation());
    ck_assert_int_eq(streamed, place != NOWHERE && beta != 0 ? 0 : COLS * depth);
    ck_assert_int_eq(multiply_adds > 0, place != NOWHERE);
    int wrong = 0;
    for (int i = 0; i < ROWS * COLS; i++)
        wrong += results[0][i] != results[1][i];
    ck_assert_int_eq(wrong, 0);
}
