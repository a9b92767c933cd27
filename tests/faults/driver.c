/* A layer over any driver, real or not, in which each OpenCL call may fail. */
#include "inject.h"

static ptl_cl_functions driver;
static int references;

int held_of_driver(void)
{
    return references;
}

/* `gained` is how many references a successful call hands over. */
#define CALL(name, gained, parameters, arguments)     \
    static cl_int CL_API_CALL name parameters         \
    {                                                 \
        cl_int code = driver_error(#name);            \
        if (code == CL_SUCCESS)                       \
            code = driver.name arguments;             \
        references += code == CL_SUCCESS && (gained); \
        return code;                                  \
    }

#define CREATE(type, name, parameters, arguments)                      \
    static type CL_API_CALL name parameters                            \
    {                                                                  \
        const cl_int code = driver_error(#name);                       \
        if (code != CL_SUCCESS && error)                               \
            *error = code;                                             \
        type made = code == CL_SUCCESS ? driver.name arguments : NULL; \
        references += made != NULL;                                    \
        return made;                                                   \
    }

/* A release that reports an error has still given up the reference. */
#define RELEASE(type, name)                       \
    static cl_int CL_API_CALL name(type object)   \
    {                                             \
        references--;                             \
        const cl_int code = driver.name(object);  \
        return code ? code : driver_error(#name); \
    }

#define QUERY(type, name)                                                                  \
    CALL(name, false, (type object, cl_uint what, size_t room, void *to, size_t *written), \
         (object, what, room, to, written))

#define QUERY_ON_DEVICE(type, name)                                                            \
    CALL(name, false,                                                                          \
         (type object, cl_device_id id, cl_uint what, size_t room, void *to, size_t *written), \
         (object, id, what, room, to, written))

#define TRANSFER(name, pointer)                                                               \
    CALL(name, done,                                                                          \
         (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes, \
          pointer data, cl_uint waits, const cl_event *list, cl_event *done),                 \
         (queue, buffer, blocks, offset, bytes, data, waits, list, done))

/* clang-format off */
CREATE(cl_mem, CreateBuffer,
       (cl_context context, cl_mem_flags flags, size_t bytes, void *data, cl_int *error),
       (context, flags, bytes, data, error))
CREATE(cl_command_queue, CreateCommandQueue,
       (cl_context context, cl_device_id id, cl_command_queue_properties flags, cl_int *error),
       (context, id, flags, error))
CREATE(cl_context, CreateContext,
       (const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
        void (CL_CALLBACK *notify)(const char *, const void *, size_t, void *), void *user,
        cl_int *error),
       (properties, count, ids, notify, user, error))
CREATE(cl_kernel, CreateKernel, (cl_program program, const char *kernel, cl_int *error),
       (program, kernel, error))
CREATE(cl_program, CreateProgramWithBinary,
       (cl_context context, cl_uint count, const cl_device_id *ids, const size_t *sizes,
        const unsigned char **binaries, cl_int *states, cl_int *error),
       (context, count, ids, sizes, binaries, states, error))
CREATE(cl_program, CreateProgramWithSource,
       (cl_context context, cl_uint count, const char **texts, const size_t *sizes, cl_int *error),
       (context, count, texts, sizes, error))

CALL(BuildProgram, false,
     (cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
      void (CL_CALLBACK *notify)(cl_program, void *), void *user),
     (program, count, ids, options, notify, user))
CALL(EnqueueMarkerWithWaitList, done,
     (cl_command_queue queue, cl_uint waits, const cl_event *list, cl_event *done),
     (queue, waits, list, done))
CALL(EnqueueNDRangeKernel, done,
     (cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
      const size_t *global, const size_t *local, cl_uint waits, const cl_event *list,
      cl_event *done),
     (queue, kernel, rank, offset, global, local, waits, list, done))
CALL(Finish, false, (cl_command_queue queue), (queue))
CALL(Flush, false, (cl_command_queue queue), (queue))
CALL(GetDeviceIDs, false,
     (cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *to, cl_uint *count),
     (platform, type, room, to, count))
CALL(GetPlatformIDs, false, (cl_uint room, cl_platform_id *to, cl_uint *count), (room, to, count))
CALL(RetainCommandQueue, true, (cl_command_queue queue), (queue))
CALL(RetainContext, true, (cl_context context), (context))
CALL(RetainMemObject, true, (cl_mem buffer), (buffer))
CALL(SetKernelArg, false, (cl_kernel kernel, cl_uint index, size_t bytes, const void *value),
     (kernel, index, bytes, value))
CALL(WaitForEvents, false, (cl_uint count, const cl_event *list), (count, list))

TRANSFER(EnqueueReadBuffer, void *)
TRANSFER(EnqueueWriteBuffer, const void *)

QUERY(cl_command_queue, GetCommandQueueInfo)
QUERY(cl_device_id, GetDeviceInfo)
QUERY(cl_event, GetEventInfo)
QUERY(cl_mem, GetMemObjectInfo)
QUERY(cl_platform_id, GetPlatformInfo)
QUERY(cl_program, GetProgramInfo)
QUERY_ON_DEVICE(cl_kernel, GetKernelWorkGroupInfo)
QUERY_ON_DEVICE(cl_program, GetProgramBuildInfo)

RELEASE(cl_command_queue, ReleaseCommandQueue)
RELEASE(cl_context, ReleaseContext)
RELEASE(cl_event, ReleaseEvent)
RELEASE(cl_kernel, ReleaseKernel)
RELEASE(cl_mem, ReleaseMemObject)
RELEASE(cl_program, ReleaseProgram)

void watch_driver(void)
{
    driver = ptl_cl;
#define REPLACE(name) ptl_cl.name = name;
    PTL_CL_FUNCTIONS(REPLACE)
#undef REPLACE
}
/* clang-format on */
