/* The mock's objects and its queue. */
#include "mock.h"

#include "cl/attention/arguments.h"
#include "cl/gemm/arguments.h"
#include "cl/tile/self_test.h"
#include "inject.h"
#include "tests/support.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_OBJECTS = 512,
    MOST_BUFFERS = PTL_CL_ATTENTION_BUFFERS + 1,
    MOST_ARGUMENT_BYTES = 1024
};

typedef enum kind { CONTEXT, QUEUE, BUFFER, PROGRAM, KERNEL, EVENT } kind;

/* Every handle points to one of these. */
typedef struct object {
    kind is;
    int references;
    void *context;
    char *data; /* a program's binary; a buffer's contents, once they are needed */
    size_t bytes;
    bool is_from_source, is_built, needs_patch, needs_maps;
    portile_dtype dtype; /* that a program or kernel is compiled for, if any */
    /* Kernels. */
    char name[24];
    _Alignas(8) char arguments[MOST_ARGUMENT_BYTES];
    struct object *buffers[MOST_BUFFERS];
} object;

mock_state mock;
static object objects[MOST_OBJECTS];
static const object *busy_queue;

/* The mock's own memory is not the library's. */
void *__real_calloc(size_t count, size_t bytes);

/* Slots are taken in turn, so that a stale handle stays dead for a while. */
static void *create(kind is, void *context, cl_int *error)
{
    static int latest;
    do
        latest = (latest + 1) % MOST_OBJECTS;
    while (objects[latest].references > 0);
    objects[latest] = (object){.is = is, .references = 1, .context = context};
    if (error)
        *error = CL_SUCCESS;
    return &objects[latest];
}

static void *refuse(cl_int code, cl_int *error)
{
    *error = code;
    return NULL;
}

static object *live(void *handle, kind is)
{
    object *found = handle;
    REQUIRE(found && found->is == is && found->references > 0);
    return found;
}

static cl_int count_references(void *handle, kind is, int change)
{
    object *found = live(handle, is);
    found->references += change;
    if (found->references == 0)
        free(found->data);
    if (found->references == 0 && is == CONTEXT)
        busy_queue = NULL;
    return CL_SUCCESS;
}

#define COUNTS(name, type, is, change)               \
    static cl_int name(type handle)                  \
    {                                                \
        return count_references(handle, is, change); \
    }

COUNTS(RetainCommandQueue, cl_command_queue, QUEUE, 1)
COUNTS(RetainContext, cl_context, CONTEXT, 1)
COUNTS(RetainMemObject, cl_mem, BUFFER, 1)
COUNTS(ReleaseCommandQueue, cl_command_queue, QUEUE, -1)
COUNTS(ReleaseContext, cl_context, CONTEXT, -1)
COUNTS(ReleaseEvent, cl_event, EVENT, -1)
COUNTS(ReleaseKernel, cl_kernel, KERNEL, -1)
COUNTS(ReleaseMemObject, cl_mem, BUFFER, -1)
COUNTS(ReleaseProgram, cl_program, PROGRAM, -1)

static char *contents(object *of)
{
    if (!of->data)
        of->data = __real_calloc(1, of->bytes + 1);
    REQUIRE(of->data);
    return of->data;
}

/* ---- Contexts, queues and buffers ---- */

static cl_context CreateContext(const cl_context_properties *properties, cl_uint count,
                                const cl_device_id *ids,
                                void (*notify)(const char *, const void *, size_t, void *),
                                void *user, cl_int *error)
{
    (void)properties;
    REQUIRE(count == 1 && *ids == mock_device() && !notify && !user);
    return mock.has == MAKES_NO_CONTEXT ? refuse(CL_DEVICE_NOT_AVAILABLE, error)
                                        : create(CONTEXT, NULL, error);
}

static cl_command_queue CreateCommandQueue(cl_context context, cl_device_id id,
                                           cl_command_queue_properties flags, cl_int *error)
{
    REQUIRE(id == mock_device() && flags == 0);
    return create(QUEUE, live(context, CONTEXT), error);
}

static cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *data,
                           cl_int *error)
{
    REQUIRE(bytes > 0 && !data == !(flags & CL_MEM_COPY_HOST_PTR));
    if (mock.largest_buffer && bytes > mock.largest_buffer)
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, error);
    object *made = create(BUFFER, live(context, CONTEXT), error);
    made->bytes = bytes;
    if (data)
        memcpy(contents(made), data, bytes);
    return (cl_mem)made;
}

static cl_int GetCommandQueueInfo(cl_command_queue queue, cl_uint what, size_t room, void *to,
                                  size_t *written)
{
    if (what == CL_QUEUE_PROPERTIES)
        return MOCK_ANSWER(cl_command_queue_properties, 0);
    return MOCK_ANSWER(void *,
                       what == CL_QUEUE_DEVICE ? mock_device() : live(queue, QUEUE)->context);
}

static cl_int GetEventInfo(cl_event event, cl_uint what, size_t room, void *to, size_t *written)
{
    if (what == CL_EVENT_COMMAND_EXECUTION_STATUS)
        return MOCK_ANSWER(cl_int, live(event, EVENT) && busy_queue ? CL_QUEUED : CL_COMPLETE);
    REQUIRE(what == CL_EVENT_CONTEXT);
    return MOCK_ANSWER(void *, live(event, EVENT)->context);
}

static cl_int GetMemObjectInfo(cl_mem buffer, cl_uint what, size_t room, void *to, size_t *written)
{
    if (what == CL_MEM_TYPE)
        return MOCK_ANSWER(cl_mem_object_type, CL_MEM_OBJECT_BUFFER);
    if (what == CL_MEM_FLAGS)
        return MOCK_ANSWER(cl_mem_flags, CL_MEM_READ_WRITE);
    if (what == CL_MEM_SIZE || what == CL_MEM_OFFSET)
        return MOCK_ANSWER(size_t, what == CL_MEM_SIZE ? live(buffer, BUFFER)->bytes : 0);
    return MOCK_ANSWER(void *, what == CL_MEM_CONTEXT ? live(buffer, BUFFER)->context : NULL);
}

/* ---- Programs. A binary is a line of PTX, then the options that it was built with. ---- */

#define PTX ".target sm_90\n//sm_90a wgmma\n"
#define PATCHED_PTX ".target sm_90a\n         wgmma\n"

static cl_program CreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                          const size_t *sizes, cl_int *error)
{
    REQUIRE(count > 0 && texts && !sizes);
    object *made = create(PROGRAM, live(context, CONTEXT), error);
    made->is_from_source = true;
    return (cl_program)made;
}

static cl_program CreateProgramWithBinary(cl_context context, cl_uint count,
                                          const cl_device_id *ids, const size_t *sizes,
                                          const unsigned char **binaries, cl_int *states,
                                          cl_int *error)
{
    REQUIRE(count == 1 && *ids == mock_device());
    if (states)
        *states = CL_SUCCESS;
    object *made = create(PROGRAM, live(context, CONTEXT), error);
    made->bytes = *sizes;
    memcpy(contents(made), *binaries, made->bytes);
    return (cl_program)made;
}

static cl_int BuildProgram(cl_program handle, cl_uint count, const cl_device_id *ids,
                           const char *options, void (*notify)(cl_program, void *), void *user)
{
    REQUIRE(count == 1 && *ids == mock_device() && !notify && !user);
    object *program = live(handle, PROGRAM);
    if (mock.has == (program->is_from_source ? REJECTS_ALL_SOURCE : REJECTS_BINARIES))
        return program->is_from_source ? CL_BUILD_PROGRAM_FAILURE : CL_INVALID_BINARY;
    if (program->is_from_source) {
        mock.compiles++;
        const char *start = mock.has == GIVES_NO_PTX ? "machine code\n" : PTX;
        program->bytes = strlen(start) + strlen(options);
        (void)sprintf(contents(program), "%s%s", start, options);
    }
    REQUIRE(strcmp(strrchr(program->data, '\n') + 1, options) == 0);
    program->is_built = true;
    program->needs_maps = strstr(options, "-DPRODUCERS");
    const char *dtype = strstr(options, "-DDTYPE=");
    program->dtype = dtype ? dtype[strlen("-DDTYPE=")] - '0' : 0;
    program->needs_patch = strstr(options, "-DMMA_N") && !strstr(program->data, PATCHED_PTX);
    return CL_SUCCESS;
}

static cl_int GetProgramInfo(cl_program handle, cl_uint what, size_t room, void *to,
                             size_t *written)
{
    const object *program = live(handle, PROGRAM);
    if (what == CL_PROGRAM_DEVICES)
        return MOCK_ANSWER(cl_device_id, mock_device());
    if (what == CL_PROGRAM_BINARY_SIZES)
        return MOCK_ANSWER(size_t, program->bytes);
    REQUIRE(what == CL_PROGRAM_BINARIES && room == sizeof(char *));
    memcpy(*(char **)to, program->data, program->bytes);
    return CL_SUCCESS;
}

static cl_int GetProgramBuildInfo(cl_program program, cl_device_id id, cl_uint what, size_t room,
                                  void *to, size_t *written)
{
    REQUIRE(!live(program, PROGRAM)->is_built && id == mock_device() &&
            what == CL_PROGRAM_BUILD_LOG);
    return MOCK_ANSWER_TEXT("the mock's build log");
}

static cl_kernel CreateKernel(cl_program handle, const char *name, cl_int *error)
{
    const object *program = live(handle, PROGRAM);
    REQUIRE(program->is_built && !program->needs_patch);
    object *made = create(KERNEL, program->context, error);
    made->needs_maps = program->needs_maps;
    made->dtype = program->dtype;
    (void)snprintf(made->name, sizeof made->name, "%s", name);
    return (cl_kernel)made;
}

static cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id id, cl_uint what, size_t room,
                                     void *to, size_t *written)
{
    REQUIRE(live(kernel, KERNEL) && id == mock_device() && what == CL_KERNEL_WORK_GROUP_SIZE);
    return MOCK_ANSWER(size_t, 256);
}

static cl_int SetKernelArg(cl_kernel handle, cl_uint index, size_t bytes, const void *value)
{
    object *kernel = live(handle, KERNEL);
    REQUIRE(index <= MOST_BUFFERS && bytes <= (index ? sizeof(cl_mem) : MOST_ARGUMENT_BYTES));
    memcpy(index ? (void *)&kernel->buffers[index - 1] : kernel->arguments, value, bytes);
    return CL_SUCCESS;
}

/* ---- Commands. Each runs at once, but counts as unfinished until something waits. ---- */

static cl_int EnqueueMarkerWithWaitList(cl_command_queue handle, cl_uint waits,
                                        const cl_event *list, cl_event *done)
{
    const object *queue = live(handle, QUEUE);
    for (cl_uint i = 0; i < waits; i++)
        (void)live(list[i], EVENT);
    if (done)
        *done = create(EVENT, queue->context, NULL);
    return CL_SUCCESS;
}

static cl_int queue_work(cl_command_queue queue, cl_uint waits, const cl_event *list,
                         cl_event *done)
{
    /* Nothing orders two queues, and those of one device share its work space. */
    REQUIRE(!busy_queue || busy_queue == live(queue, QUEUE));
    busy_queue = live(queue, QUEUE);
    return EnqueueMarkerWithWaitList(queue, waits, list, done);
}

static cl_int finish_all(void)
{
    busy_queue = NULL;
    mock.host_pointers = 0;
    return CL_SUCCESS;
}

static cl_int Flush(cl_command_queue queue)
{
    (void)live(queue, QUEUE);
    return CL_SUCCESS;
}

static cl_int Finish(cl_command_queue queue)
{
    return live(queue, QUEUE) == busy_queue ? finish_all() : CL_SUCCESS;
}

static cl_int WaitForEvents(cl_uint count, const cl_event *list)
{
    REQUIRE(count == 1 && live(*list, EVENT));
    return finish_all();
}

static bool is_full(void)
{
    size_t bytes = 0;
    for (int i = 0; mock.memory && i < MOST_OBJECTS; i++)
        bytes += objects[i].is == BUFFER && objects[i].references > 0 ? objects[i].bytes : 0;
    return bytes > mock.memory;
}

static char *part_of(cl_mem handle, size_t offset, size_t bytes)
{
    object *buffer = live(handle, BUFFER);
    REQUIRE(offset + bytes <= buffer->bytes);
    return contents(buffer) + offset;
}

static cl_int queue_copy(cl_command_queue queue, cl_bool blocks, cl_uint waits,
                         const cl_event *list, cl_event *done)
{
    mock.host_pointers++;
    (void)queue_work(queue, waits, list, done);
    return blocks ? finish_all() : CL_SUCCESS;
}

static cl_int EnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                size_t offset, size_t bytes, void *data, cl_uint waits,
                                const cl_event *list, cl_event *done)
{
    memcpy(data, part_of(buffer, offset, bytes), bytes);
    return queue_copy(queue, blocks, waits, list, done);
}

static cl_int EnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                 size_t offset, size_t bytes, const void *data, cl_uint waits,
                                 const cl_event *list, cl_event *done)
{
    if (is_full())
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    memcpy(part_of(buffer, offset, bytes), data, bytes);
    return queue_copy(queue, blocks, waits, list, done);
}

/* A slot of tensor maps holds the product's sizes. */
static void use_maps(const object *kernel, bool writes)
{
    const ptl_cl_gemm *p = (const void *)kernel->arguments;
    const int64_t sizes[] = {p->m, p->n, p->k};
    char *slot = part_of((cl_mem)kernel->buffers[writes ? 0 : 4],
                         (size_t)PTL_CL_MAP_INDEX(p->map_slot, 0) * PTL_CL_MAP_BYTES, sizeof sizes);
    if (writes)
        memcpy(slot, sizes, sizeof sizes);
    REQUIRE(memcmp(slot, sizes, sizeof sizes) == 0);
}

static void run(const object *kernel)
{
    object *const *buffers = kernel->buffers;
    if (kernel->needs_maps)
        use_maps(kernel, strcmp(kernel->name, "prepare") == 0);
    if (strcmp(kernel->name, "gemm") == 0 && buffers[0] == buffers[2])
        mock_multiply(kernel->arguments, contents(buffers[0]));
    if (strcmp(kernel->name, "attend") == 0 && buffers[0] == buffers[3])
        mock_attend(kernel->arguments, contents(buffers[0]));
    if (strcmp(kernel->name, "find_statistics") == 0)
        mock_find_statistics(kernel->arguments);
    if (strcmp(kernel->name, "differentiate") == 0 && buffers[0] == buffers[1])
        mock_differentiate(kernel->arguments, contents(buffers[0]));
    if (strcmp(kernel->name, "scan") == 0)
        mock_scan_taylor_state(kernel->arguments);
    const bool makes_factors = strcmp(kernel->name, "factor_gradients") == 0 ||
                               strcmp(kernel->name, "query_gradients") == 0;
    if ((makes_factors || strcmp(kernel->name, "answer") == 0) && buffers[4] == buffers[7])
        mock_run_taylor(kernel->arguments, makes_factors, kernel->dtype, contents(buffers[7]));
    if (strcmp(kernel->name, "self_test") == 0)
        ptl_cl_expect_tile_results((void *)contents(buffers[0]));
    if (strcmp(kernel->name, "elementwise") == 0 && buffers[0]->data)
        mock_copy_vector(kernel->arguments, buffers[0]->data, contents(buffers[2]));
}

static cl_int EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel handle, cl_uint rank,
                                   const size_t *offset, const size_t *global, const size_t *local,
                                   cl_uint waits, const cl_event *list, cl_event *done)
{
    const object *kernel = live(handle, KERNEL);
    REQUIRE(rank == 1 && !offset && *global > 0 && *global % *local == 0);
    if (mock.has == LAUNCHES_NOTHING)
        return CL_INVALID_KERNEL;
    if (is_full())
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    for (int i = 0; i < MOST_BUFFERS; i++) {
        const size_t bytes = kernel->buffers[i] ? live(kernel->buffers[i], BUFFER)->bytes : 0;
        if (mock.largest_resident && bytes > mock.largest_resident)
            return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    }
    if (mock.has != COMPUTES_NOTHING)
        run(kernel);
    return queue_work(queue, waits, list, done);
}

void install_mock(void)
{
    assert_ok(ptl_cl_load());
#define REPLACE(name) ptl_cl.name = name;
    PTL_CL_FUNCTIONS(REPLACE)
#undef REPLACE
    watch_driver();
}
