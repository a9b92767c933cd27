/* Overlap is judged on memory, not on handles, and views that only interleave are valid. */
#include "src/check/overlap.h"
#include "tests/support.h"
#include "tests/sweep/numbers.h"
#include "tests/sweep/tensor.h"

FIXTURE(open_cpu, close_cpu)

static portile_tensor wrap_floats(float *data, int64_t count)
{
    portile_buffer *buffer = NULL;
    portile_tensor view;
    assert_ok(portile_buffer_wrap(cpu_device, data, count * 4, &buffer));
    assert_ok(portile_tensor_view(buffer, PORTILE_F32, 0, 1, &count, NULL, &view));
    return view;
}

TEST(two_buffers_can_wrap_the_same_memory)
{
    float data[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    scoped_tensor first = wrap_floats(data, 4);
    scoped_tensor same = wrap_floats(data, 4);
    scoped_tensor shifted = wrap_floats(data + 3, 4);
    scoped_tensor next = wrap_floats(data + 4, 4);
    assert_fails(portile_add(cpu_device, &first, &first, &shifted, NULL), PORTILE_INVALID,
                 "overlaps");
    assert_fails(portile_copy(cpu_device, &shifted, &first, NULL), PORTILE_INVALID, "overlaps");
    assert_ok(portile_add(cpu_device, &first, &next, &same, NULL));
    assert_floats(&first, 4, (float[]){6, 8, 10, 12});
    assert_floats(&next, 4, (float[]){5, 6, 7, 8});
}

static portile_tensor columns(const portile_tensor *matrix, int64_t start, int64_t step)
{
    portile_tensor view;
    assert_ok(portile_tensor_slice(matrix, 1, start, 2, step, &view));
    return view;
}

TEST_ON_EACH_DEVICE(views_of_one_matrix_may_interleave)
{
    scoped_device device = open_device(name);
    scoped_tensor matrix = make_matrix(device, F32, 2, 4, (float[]){1, 2, 0, 0, 3, 4, 0, 0});
    const portile_tensor left = columns(&matrix, 0, 1);
    const portile_tensor right = columns(&matrix, 2, 1);
    assert_ok(portile_matmul(device, &left, &left, &right, NULL));
    assert_floats(&matrix, 8, (float[]){1, 2, 7, 10, 3, 4, 15, 22});
    const portile_tensor even = columns(&matrix, 0, 2);
    const portile_tensor odd_backwards = columns(&matrix, 3, -2);
    assert_ok(portile_add(device, &even, &even, &odd_backwards, NULL));

    /* Only the identical view may be added in place. */
    portile_tensor transposed;
    portile_tensor first_row;
    assert_ok(portile_tensor_transpose(&left, 0, 1, &transposed));
    assert_ok(portile_tensor_slice(&left, 0, 0, 1, 1, &first_row));
    assert_fails(portile_add(device, &left, &transposed, &left, NULL), PORTILE_INVALID, "overlaps");
    assert_fails(portile_add(device, &left, &first_row, &left, NULL), PORTILE_INVALID, "overlaps");
    assert_fails(portile_matmul(device, &left, &left, &even, NULL), PORTILE_INVALID, "overlaps");
    assert_floats(&matrix, 8, (float[]){1, 14, 7, 2, 3, 30, 15, 6});
}

TEST(large_interleaved_views_are_decided)
{
    /* Queries, keys and values of a (batch, seq, 3, head, dim) projection. */
    scoped_tensor fused;
    portile_tensor parts[3];
    assert_ok(portile_tensor_create(cpu_device, PORTILE_F16, 5, (int64_t[]){7, 501, 3, 12, 40},
                                    NULL, &fused));
    for (int i = 0; i < 3; i++) {
        assert_ok(portile_tensor_slice(&fused, 2, i, 1, 1, &parts[i]));
        assert_ok(portile_tensor_transpose(&parts[i], 1, 3, &parts[i]));
    }
    assert_ok(portile_add(cpu_device, &parts[0], &parts[2], &parts[1], NULL));
    parts[1].offset++;
    assert_fails(portile_add(cpu_device, &parts[0], &parts[2], &parts[1], NULL), PORTILE_INVALID,
                 "overlaps b");
}

enum { ARENA_HALVES = 2048 }; /* 16-bit places, the grain at which mixed types can meet */

static portile_tensor random_view(portile_buffer *buffer, const portile_tensor *shaped,
                                  sweep_random *random)
{
    portile_tensor view = *shaped;
    view.buffer = buffer;
    view.dtype = sweep_random_below(random, 2) ? PORTILE_F32 : PORTILE_F16;
    const int64_t middle = ARENA_HALVES / portile_dtype_size(view.dtype);
    view.offset = middle + sweep_random_below(random, 24);
    for (int axis = 0; axis < view.rank; axis++)
        view.strides[axis] = sweep_random_below(random, 41) - 20;
    return view;
}

/* Marks the view's places, and returns whether any was marked already. */
static bool meets(const portile_tensor *view, bool *written, bool mark)
{
    const int halves = portile_dtype_size(view->dtype) / 2;
    bool met = false;
    for (sweep_cursor at = sweep_first(view); at.left > 0; sweep_next(&at)) {
        for (int half = 0; half < halves; half++) {
            met |= written[at.offset * halves + half];
            written[at.offset * halves + half] |= mark;
        }
    }
    return met;
}

TEST(small_random_views_agree_with_brute_force)
{
    enum { TRIALS = 100000 };
    static float arena[ARENA_HALVES / 2];
    portile_buffer *buffer = wrap_floats(arena, COUNT(arena)).buffer;
    sweep_random random = {7};
    int overlapping = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        portile_tensor shaped = {.rank = (int32_t)sweep_random_below(&random, 5)};
        for (int axis = 0; axis < shaped.rank; axis++)
            shaped.shape[axis] = 1 + sweep_random_below(&random, 4);
        const portile_tensor in = random_view(buffer, &shaped, &random);
        const portile_tensor out = random_view(buffer, &shaped, &random);
        bool written[ARENA_HALVES] = {false};
        const bool overlaps = meets(&out, written, true) || meets(&in, written, false);
        overlapping += overlaps;
        /* Views this small are always within reach of the library's bounded search. */
        if (portile_copy(cpu_device, &in, &out, NULL) != (overlaps ? PORTILE_INVALID : PORTILE_OK))
            ck_abort_msg("trial %d: %s", trial,
                         overlaps ? "an overlap was accepted" : portile_last_error());
    }
    ck_assert_int_gt(overlapping, TRIALS / 10);
    ck_assert_int_lt(overlapping, TRIALS - TRIALS / 10);
    portile_buffer_release(buffer);
}

/* Marks a view's bytes, and returns whether any was marked already. */
static bool meets_bytes(const ptl_view *view, bool *marked)
{
    bool met = false;
    for (int64_t i = 0; i < view->count * view->element_bytes; i++) {
        const int64_t element = view->offset + i / view->element_bytes * view->strides[0];
        bool *byte = &marked[element * view->element_bytes + i % view->element_bytes];
        met |= *byte;
        *byte = true;
    }
    return met;
}

/* No public type has one byte, so these views are filled in by hand. */
TEST(one_byte_elements_agree_with_brute_force)
{
    enum { TRIALS = 20000, BYTES = 128 };
    const ptl_memory memory = {.bytes = BYTES, .readable = true, .writable = true};
    sweep_random random = {11};
    int overlapping = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        ptl_view views[2];
        for (int i = 0; i < 2; i++) {
            ptl_view *x = &views[i];
            *x = (ptl_view){
                .name = "x", .role = i ? PTL_WRITTEN : PTL_READ, .memory = &memory, .rank = 1};
            x->element_bytes = i == trial % 2 ? 1 : 1 << sweep_random_below(&random, 3);
            x->offset = x->lowest = sweep_random_below(&random, 8);
            x->count = x->shape[0] = 2 + sweep_random_below(&random, 4);
            x->strides[0] = 1 + sweep_random_below(&random, 5);
            x->highest = x->offset + (x->count - 1) * x->strides[0];
        }
        bool marked[BYTES] = {false};
        const bool overlaps = meets_bytes(&views[0], marked) || meets_bytes(&views[1], marked);
        overlapping += overlaps;
        if (ptl_check_access(views, 2) != (overlaps ? PORTILE_INVALID : PORTILE_OK))
            ck_abort_msg("trial %d: %s", trial,
                         overlaps ? "an overlap was accepted" : portile_last_error());
    }
    ck_assert_int_gt(overlapping, TRIALS / 10);
    ck_assert_int_lt(overlapping, TRIALS - TRIALS / 10);
}
