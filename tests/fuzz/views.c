/* The input is a call of any operation. An accepted one must stay inside its buffers and write its
 * outputs alone; a refused one must say why, and write nothing. */
#include "draft.h"
#include "tests/sweep/call.h"
#include "tests/sweep/tensor.h"
#include "watcher.h"

enum { REAL_BYTES = 1 << 16, RUN_ELEMENTS = 1 << 14, FILL = 0x3c };
enum { READ = 1, WRITTEN = 2 };

/* Past REAL_BYTES a buffer is only a range of addresses, and the call is checked but not run. */
typedef struct memory {
    portile_buffer *buffer;
    unsigned char *data;
    unsigned char *uses; /* of each byte */
} memory;

static portile_device *devices[2];

int LLVMFuzzerInitialize(const int *count, char **const *arguments)
{
    (void)count, (void)arguments;
    devices[0] = open_watched_device("");
    devices[1] = open_watched_device("scalar");
    return 0;
}

static void make_memory(fuzz_input *input, op_call *call, int index, memory *made)
{
    /* Each tensor has a range of addresses to itself. */
    const int64_t range = INT64_C(1) << (op_tensor_count(call->op) < 8 ? 60 : 59);
    portile_tensor *x = &call->tensors[index];
    const fuzz_reach reach = reach_of(x);
    fuzz_wide bytes = reach.is_empty ? 0 : (reach.highest + 1) * portile_dtype_size(x->dtype);
    if (fuzz_byte(input) >= 208)
        bytes += fuzz_number(input);
    if (bytes < 0 || bytes > range)
        bytes = bytes < 0 ? 0 : range;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): never followed */
    void *address = (void *)((uintptr_t)(index + 1) * (uintptr_t)range);
    if (bytes <= REAL_BYTES) {
        address = made->data = malloc((size_t)bytes + (bytes == 0));
        made->uses = calloc((size_t)bytes + 1, 1);
        REQUIRE(made->data && made->uses);
        memset(made->data, FILL, (size_t)bytes);
    }
    REQUIRE(portile_buffer_wrap(call->device, address, (int64_t)bytes, &made->buffer) ==
            PORTILE_OK);
    x->buffer = call->owned[index] = made->buffer;
}

/* Some tensors move into another's buffer, or become the very same view. */
static void share_buffers(fuzz_input *input, op_call *call)
{
    const int count = op_tensor_count(call->op);
    for (int choice = fuzz_byte(input); choice >= 128; choice = fuzz_byte(input)) {
        portile_tensor *x = &call->tensors[choice % count];
        const portile_tensor *other = op_tensor(call, fuzz_below(input, count));
        if (other && choice >= 224) {
            *x = *other;
        } else if (other) {
            x->buffer = other->buffer;
            x->offset = (int64_t)((fuzz_wide)x->offset + fuzz_number(input));
        }
    }
}

static memory *memory_of(memory *memories, const portile_tensor *x)
{
    while (memories->buffer != x->buffer)
        memories++;
    return memories;
}

/* Lengths of 0 count as 1, as a row that is empty still takes time. */
static bool is_small(const portile_tensor *x)
{
    double count = 1;
    for (int axis = 0; axis < x->rank && axis < PORTILE_MAX_RANK; axis++)
        count *= x->shape[axis] > 1 ? (double)x->shape[axis] : 1;
    return count <= RUN_ELEMENTS;
}

static void require_valid(const portile_tensor *x)
{
    REQUIRE(portile_dtype_size(x->dtype) > 0 && x->rank >= 0 && x->rank <= PORTILE_MAX_RANK);
    for (int axis = 0; axis < x->rank; axis++)
        REQUIRE(x->shape[axis] >= 0);
    const fuzz_reach reach = reach_of(x);
    REQUIRE(fuzz_is_inside(&reach, portile_buffer_size(x->buffer) / portile_dtype_size(x->dtype)));
}

/* Where the view has length 1, its stride may be anything. */
static void mark(memory *in, portile_tensor x, int use, int forbidden)
{
    if (reach_of(&x).is_empty)
        return;
    for (int axis = 0; axis < x.rank; axis++)
        x.strides[axis] *= x.shape[axis] > 1;
    const int size = portile_dtype_size(x.dtype);
    for (sweep_cursor at = sweep_first(&x); at.left > 0; sweep_next(&at)) {
        for (int64_t byte = at.offset * size; byte < (at.offset + 1) * size; byte++) {
            REQUIRE(!(in->uses[byte] & forbidden));
            in->uses[byte] |= use;
        }
    }
}

/* Whether the input covers the same elements as an output that the record lets it share. */
static bool runs_in_place(const op_call *call, int input)
{
    const fuzz_reach own = reach_of(&call->tensors[input]);
    for (int index = 0; index < OP_MAX_TENSORS; index++) {
        const portile_tensor *out = op_tensor(call, index);
        if (out && call->op->tensors[index].in_place >> input & 1 &&
            out->buffer == call->tensors[input].buffer && own.lowest == reach_of(out).lowest &&
            own.highest == reach_of(out).highest)
            return true;
    }
    return false;
}

static void require_no_overlap(const op_call *call, memory *memories)
{
    for (int index = 0; index < OP_MAX_TENSORS; index++) {
        const portile_tensor *x = op_tensor(call, index);
        if (x && call->op->tensors[index].role == OP_OUTPUT)
            mark(memory_of(memories, x), *x, WRITTEN, WRITTEN);
    }
    for (int index = 0; index < OP_MAX_TENSORS; index++) {
        const portile_tensor *x = op_tensor(call, index);
        if (x && call->op->tensors[index].role == OP_INPUT)
            mark(memory_of(memories, x), *x, READ, runs_in_place(call, index) ? 0 : WRITTEN);
    }
}

static void judge(const op_call *call, memory *memories, portile_status status)
{
    if (status != PORTILE_OK)
        REQUIRE((status == PORTILE_INVALID || status == PORTILE_UNSUPPORTED) &&
                *portile_last_error());
    if (status == PORTILE_OK || watched.problems > 0) {
        REQUIRE(status != PORTILE_INVALID);
        for (int index = 0; index < OP_MAX_TENSORS; index++) {
            if (op_tensor(call, index))
                require_valid(&call->tensors[index]);
        }
        if (watched.may_run)
            require_no_overlap(call, memories);
    }
    for (const memory *each = memories; each < memories + OP_MAX_TENSORS; each++) {
        const int64_t bytes = each->data ? portile_buffer_size(each->buffer) : 0;
        for (int64_t byte = 0; byte < bytes; byte++)
            REQUIRE(each->data[byte] == FILL || each->uses[byte] & WRITTEN);
    }
}

/* The helpers must make only valid views, and transfers are operations too. */
static void try_helpers(fuzz_input *input, portile_tensor x)
{
    const int axis = fuzz_below(input, 19) - 9;
    const int64_t start = fuzz_number(input);
    const int64_t count = fuzz_number(input);
    if (portile_tensor_slice(&x, axis, start, count, fuzz_number(input), &x) == PORTILE_OK)
        require_valid(&x);
    if (portile_tensor_transpose(&x, axis, -1, &x) == PORTILE_OK)
        require_valid(&x);
    if (portile_tensor_view(x.buffer, x.dtype, x.offset, x.rank, x.shape,
                            fuzz_byte(input) < 208 ? x.strides : NULL, &x) != PORTILE_OK)
        return;
    require_valid(&x);
    if (!watched.may_run || !is_small(&x))
        return;
    watched.problems = 0;
    const int64_t bytes = sweep_first(&x).left * portile_dtype_size(x.dtype);
    void *data = malloc((size_t)bytes + (bytes == 0));
    REQUIRE(portile_tensor_read(&x, data, bytes) == PORTILE_OK);
    const portile_status status = portile_tensor_write(&x, data, bytes);
    REQUIRE(status == PORTILE_OK || status == PORTILE_INVALID);
    free(data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input input = {data, size};
    const int setting = fuzz_byte(&input);
    portile_device *device = devices[setting % 2];
    watched = (watch){.may_run = true, .planner = setting / 2 % 4};
    op_call call;
    draft_call(&input, device, &call);
    memory memories[OP_MAX_TENSORS] = {0};
    for (int index = 0; index < OP_MAX_TENSORS; index++) {
        if (op_tensor(&call, index))
            make_memory(&input, &call, index, &memories[index]);
    }
    share_buffers(&input, &call);
    draft_spoil(&input, &call);
    for (int index = 0; index < OP_MAX_TENSORS; index++) {
        if (op_tensor(&call, index))
            watched.may_run &= memories[index].data && is_small(&call.tensors[index]);
    }

    judge(&call, memories, op_run(&call));
    try_helpers(&input, call.tensors[0]);

    for (int index = 0; index < OP_MAX_TENSORS; index++) {
        free(memories[index].data);
        free(memories[index].uses);
    }
    sweep_call_free(&call);
    return 0;
}
