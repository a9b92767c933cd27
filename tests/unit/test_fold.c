/* A batch that shares an operand must reach the back end as one larger product. */
#include "cl/gemm/problem.h"
#include "src/handles.h"
#include "src/ops/fold.h"
#include "tests/support.h"

#include <stdlib.h>

typedef struct view {
    int rank;
    int64_t shape[4], strides[4], offset;
} view;

typedef struct sizes {
    int64_t m, n, batch_count;
} sizes;

/* K is 64 throughout. */
static const struct {
    const char *name;
    view a, b, c;
    sizes expected;
} cases[] = {
#define MATRIX {2, {64, 64}, {64, 1}, 0}
#define BOTH(...)   \
    {__VA_ARGS__},  \
    {               \
        __VA_ARGS__ \
    }
    {"many vectors", MATRIX, BOTH(3, {96, 64, 1}, {64, 1, 1}, 0), {64, 96, 1}},
    {"vectors in reverse",
     MATRIX,
     {3, {96, 64, 1}, {-64, 1, 1}, 6080},
     {3, {96, 64, 1}, {64, 1, 1}, 0},
     {64, 96, 1}},
    {"vectors along two axes", MATRIX, BOTH(4, {8, 12, 64, 1}, {768, 64, 1, 1}, 0), {64, 96, 1}},
    {"batch axes in another order",
     MATRIX,
     BOTH(4, {8, 12, 64, 1}, {64, 512, 1, 1}, 0),
     {64, 96, 1}},
    {"a matrix for each head",
     {3, {2, 64, 64}, {4096, 64, 1}, 0},
     BOTH(4, {48, 2, 64, 1}, {128, 64, 1, 1}, 0),
     {64, 48, 2}},
    {"column-major matrices", MATRIX, BOTH(3, {12, 64, 8}, {512, 1, 64}, 0), {64, 96, 1}},
    {"matrices side by side", MATRIX, BOTH(3, {12, 64, 8}, {8, 96, 1}, 0), {64, 96, 1}},
    {"a batch against its columns", MATRIX, BOTH(3, {12, 64, 8}, {-8, 96, 1}, 88), {64, 96, 1}},
    {"a batch within the rows",
     {3, {12, 8, 64}, {64, 768, 1}, 0},
     MATRIX,
     {3, {12, 8, 64}, {64, 768, 1}, 0},
     {96, 64, 1}},
    {"weights shared along the outer axis",
     {4, {24, 2, 2, 64}, {128, 3072, 64, 1}, 0},
     {3, {2, 64, 64}, {4096, 64, 1}, 0},
     {4, {24, 2, 2, 64}, {128, 3072, 64, 1}, 0},
     {48, 64, 2}},
    {"vectors by vectors",
     {4, {20, 1, 1, 64}, {64, 0, 0, 1}, 0},
     {3, {30, 64, 1}, {64, 1, 1}, 0},
     {4, {20, 30, 1, 1}, {30, 1, 1, 1}, 0},
     {20, 30, 1}},
    {"pairs of vectors", MATRIX, BOTH(3, {48, 64, 2}, {128, 2, 1}, 0), {64, 48, 2}},
    {"narrow row-major matrices", MATRIX, BOTH(3, {12, 64, 8}, {512, 8, 1}, 0), {64, 96, 1}},
    {"twice as wide", MATRIX, BOTH(3, {6, 64, 16}, {1024, 16, 1}, 0), {64, 96, 1}},
    {"low column-major matrices",
     {3, {12, 8, 64}, {512, 1, 8}, 0},
     MATRIX,
     {3, {12, 8, 64}, {512, 1, 8}, 0},
     {64, 96, 1}},
    {"wide matrices stay", MATRIX, BOTH(3, {3, 64, 32}, {2048, 32, 1}, 0), {64, 32, 3}},
#undef MATRIX
#undef BOTH
};

static ptl_gemm received;

static portile_status receive(void *device, const ptl_gemm *product,
                              const portile_cl_events *events)
{
    (void)device;
    (void)events;
    received = *product;
    return PORTILE_OK;
}

static portile_tensor tensor_of(portile_device *device, const view *x)
{
    portile_tensor tensor = make_matrix(device, PORTILE_F16, 1, 8192, NULL);
    tensor.rank = x->rank;
    tensor.offset = x->offset;
    memcpy(tensor.shape, x->shape, sizeof x->shape);
    memcpy(tensor.strides, x->strides, sizeof x->strides);
    return tensor;
}

/* Whether Hopper's TMA could read both operands, were their buffers aligned. */
static bool suits_copy_engine(ptl_gemm product)
{
    const ptl_memory aligned = {0};
    product.a.memory = product.b.memory = product.c.memory = &aligned;
    ptl_cl_problem problem;
    ptl_cl_describe(&product, &problem);
    return ptl_cl_suits_tma(&problem.arguments.a) && ptl_cl_suits_tma(&problem.arguments.b);
}

LOOP_TEST(a_shared_operand_makes_one_product, COUNT(cases))
{
    scoped_device device = open_device("cpu");
    const ptl_backend *real = device->backend;
    ptl_backend watched = *real;
    watched.gemm = receive;
    scoped_tensor a = tensor_of(device, &cases[_i].a);
    scoped_tensor b = tensor_of(device, &cases[_i].b);
    scoped_tensor c = tensor_of(device, &cases[_i].c);
    device->backend = &watched;
    assert_ok(portile_matmul(device, &a, &b, &c, NULL));
    device->backend = real;

    const sizes found = {received.m, received.n, received.batch_count};
    ck_assert_msg(memcmp(&found, &cases[_i].expected, sizeof found) == 0,
                  "%s: %d products of %d x %d", cases[_i].name, (int)found.batch_count,
                  (int)found.m, (int)found.n);
    const bool is_aligned = b.shape[b.rank - 1] != 2;
    ck_assert_msg(suits_copy_engine(received) == is_aligned, "%s", cases[_i].name);
}

enum { AXES = 5, ROWS = AXES - 2, COLS = AXES - 1, LONGEST = 4, MOST = 1 << 2 * AXES };

static int draw(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)(*state >> 33) % count;
}

/* Packs the axes that aren't `absent`, in some order and directions. Equal seeds lay out alike. */
static ptl_matrix lay_out(const int64_t *shape, unsigned absent, int64_t step, uint64_t seed)
{
    int64_t strides[AXES] = {0};
    ptl_matrix x = {.head_group = 1};
    for (unsigned placed = 0; placed != (1U << AXES) - 1;) {
        const int axis = draw(&seed, AXES);
        const bool is_reversed = draw(&seed, 3) == 0;
        if (!((placed | absent) >> axis & 1)) {
            strides[axis] = is_reversed ? -step : step;
            x.offset += is_reversed ? (shape[axis] - 1) * step : 0;
            step *= shape[axis];
        }
        placed |= 1U << axis;
    }
    memcpy(x.batch_strides, strides, ROWS * sizeof *strides);
    x.row_stride = absent >> ROWS & 1 ? 1 : strides[ROWS];
    x.col_stride = absent >> COLS & 1 ? 1 : strides[COLS];
    return x;
}

/* For each element of c, where its row of a and its column of b start. */
static void list_sources(const ptl_gemm *p, int64_t sources[MOST][2])
{
    memset(sources, 0xff, MOST * sizeof *sources);
    for (int64_t batch = 0; batch < p->batch_count; batch++) {
        for (int64_t i = 0; i < p->m * p->n; i++) {
            const int64_t row = i / p->n;
            const int64_t col = i % p->n;
            int64_t *source = sources[ptl_batch_offset(p, &p->c, batch) + row * p->c.row_stride +
                                      col * p->c.col_stride];
            source[0] = ptl_batch_offset(p, &p->a, batch) + row * p->a.row_stride;
            source[1] = ptl_batch_offset(p, &p->b, batch) + col * p->b.col_stride;
        }
    }
}

TEST(folding_keeps_every_element_its_terms)
{
    enum { TRIALS = 3000, DEPTH = 64 };
    static int64_t before[MOST][2];
    static int64_t after[MOST][2];
    uint64_t state = 1;
    int folded = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t shape[AXES];
        for (int axis = 0; axis < AXES; axis++)
            shape[axis] = axis < ROWS ? 2 + draw(&state, LONGEST - 1) : 1 + draw(&state, LONGEST);
        const unsigned not_in_a = (unsigned)draw(&state, 1 << ROWS) | 1U << COLS;
        const unsigned not_in_b = (unsigned)draw(&state, 1 << ROWS) | 1U << ROWS;
        const uint64_t seed = state;
        ptl_gemm product = {.m = shape[ROWS],
                            .n = shape[COLS],
                            .k = DEPTH,
                            .batch_rank = ROWS,
                            .batch_shape = {shape[0], shape[1], shape[2]},
                            .batch_count = shape[0] * shape[1] * shape[2],
                            .a = lay_out(shape, not_in_a, DEPTH, seed + (trial % 4 == 0)),
                            .b = lay_out(shape, not_in_b, DEPTH, seed + (trial % 5 == 0)),
                            .c = lay_out(shape, 0, 1, seed)};
        const int64_t outputs = product.batch_count * product.m * product.n;
        list_sources(&product, before);
        ptl_fold_batch(&product);
        list_sources(&product, after);
        ck_assert_int_eq(product.batch_count * product.m * product.n, outputs);
        ck_assert_msg(memcmp(before, after, sizeof before) == 0, "trial %d", trial);
        folded += product.batch_rank < ROWS;
    }
    ck_assert_int_gt(folded, TRIALS / 4);
}
