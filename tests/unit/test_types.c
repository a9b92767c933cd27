/* i32 and bool: their bits move through any view, and no arithmetic takes them. */
#include "src/hooks.h"
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <stdlib.h>

static const portile_dtype dtypes[] = {PORTILE_I32, PORTILE_BOOL};

typedef struct view_form {
    int64_t offset, shape[3], strides[3];
} view_form;

/* The buffers hold this many elements. */
enum { CAPACITY = 80000 };

static const view_form forms[] = {
    {0, {3, 5, 7}, {35, 7, 1}},           /* packed */
    {1, {3, 5, 7}, {64, 8, 1}},           /* padded rows at an odd offset */
    {0, {2, 70, 131}, {9170, 1, 70}},     /* transposed */
    {0, {2, 64, 64}, {4096, 1, 64}},      /* transposed, and aligned */
    {3, {3, 5, 7}, {200, 30, 3}},         /* stepped */
    {104, {3, 5, 7}, {-35, -7, -1}},      /* reversed */
    {0, {3, 5, 7}, {7, 21, 1}},           /* heads inside */
    {5, {1, 1, 2051}, {0, 0, 2}},         /* one long line */
    {2, {1, 33, 2049}, {0, 2051, 1}},     /* long rows */
    {CAPACITY - 2, {1, 2, 1}, {0, 1, 0}}, /* the buffer's end */
};

static unsigned char *random_bytes(int64_t count, uint64_t seed)
{
    unsigned char *bytes = malloc((size_t)count);
    ck_assert_ptr_nonnull(bytes);
    sweep_random random = {seed};
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (unsigned char)sweep_random_bits(&random);
    return bytes;
}

static int64_t offset_of(const view_form *form, int64_t index)
{
    int64_t offset = form->offset;
    for (int axis = 2; axis >= 0; index /= form->shape[axis--])
        offset += index % form->shape[axis] * form->strides[axis];
    return offset;
}

static void assert_holds(const portile_tensor *tensor, const void *expected, int64_t bytes)
{
    void *found = random_bytes(bytes, 9);
    assert_ok(portile_tensor_read(tensor, found, bytes));
    ck_assert_int_eq(memcmp(found, expected, (size_t)bytes), 0);
    free(found);
}

/* Random i32 bits include those of NaNs with payloads, and a bool may be any byte. */
static void assert_moves(portile_device *device, portile_dtype dtype, const view_form *form)
{
    const int size = portile_dtype_size(dtype);
    const int64_t count = form->shape[0] * form->shape[1] * form->shape[2];
    const int64_t all_bytes = (int64_t)CAPACITY * size;
    unsigned char *before = random_bytes(all_bytes, 1);
    unsigned char *after = random_bytes(all_bytes, 1);
    unsigned char *values = random_bytes(count * size, 2);
    for (int64_t i = 0; i < count; i++)
        memcpy(after + offset_of(form, i) * size, values + i * size, (size_t)size);

    portile_tensor whole, view, packed;
    assert_ok(portile_tensor_create(device, dtype, 1, (int64_t[]){CAPACITY}, before, &whole));
    assert_ok(portile_tensor_create(device, dtype, 3, form->shape, NULL, &packed));
    assert_ok(portile_tensor_view(whole.buffer, dtype, form->offset, 3, form->shape, form->strides,
                                  &view));
    assert_ok(portile_tensor_write(&view, values, count * size));
    assert_holds(&whole, after, all_bytes);
    assert_holds(&view, values, count * size);

    assert_ok(portile_copy(device, &view, &packed, NULL));
    assert_holds(&packed, values, count * size);
    assert_ok(portile_tensor_write(&whole, before, all_bytes));
    assert_ok(portile_copy(device, &packed, &view, NULL));
    assert_holds(&whole, after, all_bytes);

    portile_tensor_release(&whole);
    portile_tensor_release(&packed);
    free(before);
    free(after);
    free(values);
}

TEST_ON_EACH_DEVICE(any_view_is_written_read_and_copied)
{
    portile_device *device = open_device(name);
    for (int as_gpu = 0; as_gpu < 2; as_gpu++) {
        ptl_force(device, &(ptl_forced){.gpu_configuration = as_gpu});
        for (int type = 0; type < COUNT(dtypes); type++)
            for (int i = 0; i < COUNT(forms); i++)
                assert_moves(device, dtypes[type], &forms[i]);
    }
    portile_device_release(device);
}

TEST_ON_EACH_DEVICE(a_copy_broadcasts)
{
    portile_device *device = open_device(name);
    portile_tensor column = make_matrix(device, PORTILE_BOOL, 2, 1, (uint8_t[]){1, 0});
    portile_tensor row = make_matrix(device, PORTILE_I32, 1, 2, (int32_t[]){-1, INT32_MAX});
    portile_tensor flags = make_matrix(device, PORTILE_BOOL, 2, 3, NULL);
    portile_tensor numbers = make_matrix(device, PORTILE_I32, 2, 2, NULL);
    assert_ok(portile_copy(device, &column, &flags, NULL));
    assert_ok(portile_copy(device, &row, &numbers, NULL));
    assert_holds(&flags, (uint8_t[]){1, 1, 1, 0, 0, 0}, 6);
    assert_holds(&numbers, (int32_t[]){-1, INT32_MAX, -1, INT32_MAX}, 16);
    portile_tensor_release(&column);
    portile_tensor_release(&row);
    portile_tensor_release(&flags);
    portile_tensor_release(&numbers);
    portile_device_release(device);
}

TEST_ON_EACH_DEVICE(a_mask_may_be_larger_than_the_work_space)
{
    enum { ROWS = 2051, COLS = 2053, BYTES = ROWS * COLS };
    portile_device *device =
        open_device_with(name, (portile_device_options){.workspace_bytes = 4 << 20});
    unsigned char *values = random_bytes(BYTES, 1);
    unsigned char *turned = random_bytes(BYTES, 2);
    for (int i = 0; i < BYTES; i++)
        turned[i % COLS * ROWS + i / COLS] = values[i];
    portile_tensor stored = make_matrix(device, PORTILE_BOOL, COLS, ROWS, NULL);
    portile_tensor view;
    assert_ok(portile_tensor_transpose(&stored, 0, 1, &view));
    assert_ok(portile_tensor_write(&view, values, BYTES));
    assert_holds(&stored, turned, BYTES);
    assert_holds(&view, values, BYTES);
    free(values);
    free(turned);
    portile_tensor_release(&stored);
    portile_device_release(device);
}

TEST(interleaved_bools_do_not_overlap)
{
    portile_device *device = open_device("cpu");
    portile_tensor whole = make_matrix(device, PORTILE_BOOL, 1, 6, (uint8_t[]){1, 2, 3, 4, 5, 6});
    portile_tensor even, odd, later;
    assert_ok(portile_tensor_slice(&whole, 1, 0, 2, 2, &even));
    assert_ok(portile_tensor_slice(&whole, 1, 1, 2, 2, &odd));
    assert_ok(portile_tensor_slice(&whole, 1, 2, 2, 2, &later));
    assert_ok(portile_copy(device, &even, &odd, NULL));
    assert_fails(portile_copy(device, &even, &later, NULL), PORTILE_INVALID, "overlaps");
    assert_holds(&whole, (uint8_t[]){1, 1, 3, 3, 5, 6}, 6);
    portile_tensor_release(&whole);
    portile_device_release(device);
}

/* That includes a copy to or from a float type. */
LOOP_TEST(no_operation_takes_them_for_floats, COUNT(dtypes))
{
    portile_device *device = open_device("cpu");
    for (int index = 0; index < op_count; index++) {
        op_call sample = make_sample(device, op_list[index]);
        for (int i = 0; i < OP_MAX_TENSORS; i++) {
            const op_argument *argument = &sample.op->tensors[i];
            if (!sample.owned[i] || argument->dtype == dtypes[_i])
                continue;
            op_call call = sample;
            call.tensors[i].dtype = dtypes[_i];
            assert_fails(op_run(&call), PORTILE_INVALID, portile_dtype_name(dtypes[_i]));
            assert_says(portile_last_error(), argument->name);
        }
        ck_assert(sweep_call_wrote_nothing(&sample));
        sweep_call_free(&sample);
    }
    portile_device_release(device);
}

TEST(two_of_a_kind_are_not_added_and_the_kinds_do_not_convert)
{
    portile_device *device = open_device("cpu");
    portile_tensor number = make_matrix(device, PORTILE_I32, 1, 1, (int32_t[]){7});
    portile_tensor flag = make_matrix(device, PORTILE_BOOL, 1, 1, (uint8_t[]){1});
    assert_fails(portile_add(device, &number, &number, &number, NULL), PORTILE_INVALID,
                 "a is i32; it must have a float type");
    assert_fails(portile_copy(device, &flag, &number, NULL), PORTILE_INVALID,
                 "a is bool and out is i32");
    assert_holds(&number, (int32_t[]){7}, 4);
    portile_tensor_release(&number);
    portile_tensor_release(&flag);
    portile_device_release(device);
}
