/* Buffers, the helpers that make views, and reading and writing through views. */
#include "tests/support.h"
#include "tests/sweep/tensor.h"

#include <stdlib.h>

static const float counting[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

TEST_ON_EACH_DEVICE(helpers_select_the_right_elements)
{
    scoped_device device = open_device(name);
    scoped_tensor matrix = make_matrix(device, F32, 3, 4, counting);
    assert_floats(&matrix, 12, counting);
    portile_tensor view;
    assert_ok(portile_tensor_transpose(&matrix, 0, -1, &view));
    assert_floats(&view, 12, (float[]){0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11});
    assert_ok(portile_tensor_slice(&view, 0, 3, 2, -2, &view));
    assert_floats(&view, 6, (float[]){3, 7, 11, 1, 5, 9});
    assert_ok(portile_tensor_slice(&view, -1, 1, 2, 1, &view));
    assert_floats(&view, 4, (float[]){7, 11, 5, 9});
    assert_ok(portile_tensor_transpose(&view, -2, 1, &view));
    assert_floats(&view, 4, (float[]){7, 5, 11, 9});

    assert_ok(portile_tensor_view(matrix.buffer, PORTILE_F32, 5, 2, (int64_t[]){2, 2},
                                  (int64_t[]){0, 3}, &view));
    assert_floats(&view, 4, (float[]){5, 8, 5, 8});
    assert_ok(portile_tensor_view(matrix.buffer, PORTILE_F32, 11, 0, NULL, NULL, &view));
    assert_floats(&view, 1, (float[]){11});
    assert_ok(portile_tensor_slice(&matrix, 1, 4, 0, 1, &view));
    assert_ok(portile_tensor_read(&view, NULL, 0));
}

TEST(reshaping_keeps_the_order_or_refuses)
{
    scoped_device device = open_device("cpu");
    portile_tensor matrix = make_matrix(device, F32, 3, 4, counting);
    portile_tensor view;
    assert_ok(portile_tensor_reshape(&matrix, 4, (int64_t[]){2, 1, 3, 2}, &view));
    assert_floats(&view, 12, counting);

    /* Each axis of a transpose can be split, but the two can't be joined. */
    portile_tensor transposed;
    float expected[12];
    assert_ok(portile_tensor_transpose(&matrix, 0, 1, &transposed));
    assert_ok(portile_tensor_read(&transposed, expected, sizeof expected));
    assert_ok(portile_tensor_reshape(&transposed, 4, (int64_t[]){2, 2, 3, 1}, &view));
    assert_floats(&view, 12, expected);
    assert_fails(portile_tensor_reshape(&transposed, 2, (int64_t[]){2, 6}, &view), PORTILE_INVALID,
                 "portile_copy");

    /* Every other column is evenly spaced across the rows too. */
    assert_ok(portile_tensor_slice(&matrix, 1, 1, 2, 2, &view));
    assert_ok(portile_tensor_read(&view, expected, 6 * sizeof(float)));
    assert_ok(portile_tensor_reshape(&view, 1, (int64_t[]){6}, &view));
    assert_floats(&view, 6, expected);

    assert_fails(portile_tensor_reshape(&matrix, 1, (int64_t[]){11}, &view), PORTILE_INVALID,
                 "sizes must match");
    assert_ok(portile_tensor_slice(&matrix, 0, 0, 0, 1, &view));
    assert_ok(portile_tensor_reshape(&view, 3, (int64_t[]){7, 0, 5}, &view));
    portile_tensor_release(&matrix);
    ck_assert_ptr_null(matrix.buffer);
    portile_tensor_release(&matrix);
    portile_tensor_release(NULL);
}

TEST(helpers_refuse_bad_arguments)
{
    scoped_device device = open_device("cpu");
    scoped_tensor matrix = make_matrix(device, F32, 3, 4, counting);
    portile_tensor view;
    assert_fails(portile_tensor_transpose(&matrix, 0, 2, &view), PORTILE_INVALID, "axis1 is 2");
    assert_fails(portile_tensor_transpose(&matrix, -3, 0, &view), PORTILE_INVALID, "axis0 is -3");
    assert_fails(portile_tensor_transpose(NULL, 0, 1, &view), PORTILE_INVALID, "NULL");
    assert_fails(portile_tensor_slice(&matrix, 1, 2, 3, 1, &view), PORTILE_INVALID, "count 3");
    assert_fails(portile_tensor_slice(&matrix, 1, 1, 3, -1, &view), PORTILE_INVALID, "step -1");
    assert_fails(portile_tensor_slice(&matrix, 1, 0, 2, 0, &view), PORTILE_INVALID, "step 0");
    assert_fails(portile_tensor_slice(&matrix, 1, 0, 3, INT64_MAX, &view), PORTILE_INVALID, "step");
    assert_fails(
        portile_tensor_view(matrix.buffer, PORTILE_F32, 1, 1, (int64_t[]){12}, NULL, &view),
        PORTILE_INVALID, "leaves its buffer");
    assert_fails(
        portile_tensor_create(device, PORTILE_F32, 2, (int64_t[]){INT64_MAX / 4, 8}, NULL, &view),
        PORTILE_INVALID, "overflows");
    assert_fails(portile_tensor_create(device, PORTILE_F32, 9, (int64_t[9]){0}, NULL, &view),
                 PORTILE_INVALID, "rank 9");
    float data[12];
    assert_fails(portile_tensor_read(&matrix, data, 44), PORTILE_INVALID, "48");
    assert_fails(portile_tensor_write(&matrix, NULL, 48), PORTILE_INVALID, "data");
    view = matrix;
    view.strides[0] = 0;
    assert_fails(portile_tensor_write(&view, counting, 48), PORTILE_INVALID, "overlaps itself");
    assert_floats(&matrix, 12, counting);
}

TEST(types_have_sizes_and_names)
{
    static const char *const names[] = {"unknown", "f32", "f16", "bf16", "i32", "bool", "unknown"};
    static const int sizes[] = {0, 4, 2, 2, 4, 1, 0};
    for (int dtype = 0; dtype < COUNT(names); dtype++) {
        // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): unknown types are the point
        ck_assert_str_eq(portile_dtype_name(dtype), names[dtype]);
        ck_assert_int_eq(portile_dtype_size(dtype), sizes[dtype]);
        // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
    }
}

TEST_ON_EACH_DEVICE(buffers_copy_bytes_within_their_bounds)
{
    scoped_device device = open_device(name);
    portile_buffer *buffer = NULL;
    assert_fails(portile_buffer_create(device, -1, &buffer), PORTILE_INVALID, "-1");
    assert_fails(portile_buffer_create(device, INT64_MAX, &buffer), PORTILE_OUT_OF_MEMORY,
                 "9223372036854775807");
    assert_ok(portile_buffer_create(device, 0, &buffer));
    assert_ok(portile_buffer_read(buffer, 0, NULL, 0));
    portile_buffer_release(buffer);

    char text[7];
    assert_ok(portile_buffer_create(device, 7, &buffer));
    ck_assert_int_eq(portile_buffer_size(buffer), 7);
    ck_assert_ptr_eq(portile_buffer_device(buffer), device);
    assert_ok(portile_buffer_write(buffer, 0, "abcdef", 7));
    assert_ok(portile_buffer_write(buffer, 1, "XYZ", 3));
    assert_fails(portile_buffer_write(buffer, 5, "???", 3), PORTILE_INVALID, "byte_offset 5");
    assert_fails(portile_buffer_read(buffer, -1, text, 2), PORTILE_INVALID, "byte_offset -1");
    assert_fails(portile_buffer_read(buffer, 1, text, INT64_MAX), PORTILE_INVALID, "bytes");
    assert_ok(portile_buffer_read(buffer, 0, text, 7));
    ck_assert_str_eq(text, "aXYZef");
    portile_buffer_release(buffer);
}

TEST(only_cpu_wraps_host_memory)
{
    float values[2] = {1, 2};
    portile_device *device = open_device("cpu");
    portile_buffer *buffer = NULL;
    portile_tensor view;
    assert_ok(portile_buffer_wrap(device, values, sizeof values, &buffer));
    assert_ok(portile_tensor_view(buffer, PORTILE_F32, 0, 1, (int64_t[]){2}, NULL, &view));
    values[1] = 5;
    assert_ok(portile_add(device, &view, &view, &view, NULL));
    ck_assert(values[0] == 2 && values[1] == 10);
    portile_buffer_release(buffer);

    assert_ok(portile_buffer_wrap(device, (char *)values + 1, 4, &buffer));
    assert_fails(portile_tensor_view(buffer, PORTILE_F32, 0, 0, NULL, NULL, &view), PORTILE_INVALID,
                 "aligned");
    portile_buffer_release(buffer);
    portile_device_release(device);

    device = open_device("opencl:0");
    assert_fails(portile_buffer_wrap(device, values, sizeof values, &buffer), PORTILE_UNSUPPORTED,
                 "cpu");
    portile_device_release(device);
}

/* Writes and reads back any bits, NaNs with payloads included. */
static void assert_round_trip(portile_device *device, portile_dtype dtype, const op_shape *shape,
                              sweep_form form)
{
    sweep_context context = {0};
    sweep_tensor tensor;
    ck_assert(sweep_tensor_make(&context, device, dtype, shape, form, OP_OUTPUT, &tensor));
    ck_assert(sweep_upload(&context, &tensor));
    const int64_t count = op_shape_count(shape);
    const int64_t bytes = count * portile_dtype_size(dtype);
    void *written = malloc((size_t)bytes);
    void *read = malloc((size_t)bytes);
    ck_assert(written && read);
    sweep_random random = {1};
    for (int64_t i = 0; i < count; i++)
        sweep_store_bits(dtype, written, i, (uint32_t)sweep_random_bits(&random));

    assert_ok(portile_tensor_write(&tensor.view, written, bytes));
    ck_assert_msg(sweep_download(&context, &tensor, OP_OUTPUT), "%s", context.reason.text);
    int64_t misplaced = 0;
    for (sweep_cursor at = sweep_first(&tensor.view); at.left > 0; sweep_next(&at))
        misplaced += sweep_load_bits(dtype, tensor.after, at.offset) !=
                     sweep_load_bits(dtype, written, count - at.left);
    ck_assert_int_eq(misplaced, 0);
    assert_ok(portile_tensor_read(&tensor.view, read, bytes));
    ck_assert_int_eq(memcmp(read, written, (size_t)bytes), 0);
    free(written);
    free(read);
    sweep_tensor_free(&tensor);
}

TEST_ON_EACH_DEVICE(any_view_can_be_written_and_read)
{
    static const sweep_form forms[] = {PACKED,  PLUS_1,   TRANSPOSED,  ALIGN_2,
                                       STEPPED, REVERSED, HEADS_INSIDE};
    static const op_shape shape = SHAPE(2, 3, 5, 7);
    scoped_device device = open_device(name);
    for (int dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++)
        for (int i = 0; i < COUNT(forms); i++)
            assert_round_trip(device, dtype, &shape, forms[i]);
}

TEST_ON_EACH_DEVICE(a_view_may_be_larger_than_the_work_space)
{
    static const op_shape shapes[] = {SHAPE(1501, 1499), SHAPE(2, 1100003), SHAPE(2, 1100, 2001)};
    scoped_device device =
        open_device_with(name, (portile_device_options){.workspace_bytes = 4 << 20});
    assert_round_trip(device, PORTILE_F32, &shapes[0], TRANSPOSED);
    assert_round_trip(device, PORTILE_F32, &shapes[1], REVERSED);
    assert_round_trip(device, PORTILE_F16, &shapes[2], ALIGN_4);
}
