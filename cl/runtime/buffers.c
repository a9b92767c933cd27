#include "buffers.h"

enum { INTEL_UNRESTRICTED_SIZE = 1 << 23 }; /* CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL */

portile_status ptl_cl_create_buffer(ptl_cl_device *device, cl_mem_flags flags, int64_t bytes,
                                    void *data, cl_mem *buffer)
{
    const int64_t usual_limit = device->hardware.intel_buffer_bytes;
    if (usual_limit > 0 && bytes > usual_limit)
        flags |= INTEL_UNRESTRICTED_SIZE;
    /* Copying at creation, unlike a write, doesn't wait for the queue. */
    if (data)
        flags |= CL_MEM_COPY_HOST_PTR;
    /* Otherwise PoCL allocates at the first use, and aborts if that fails. */
    if (device->hardware.info.kind == PORTILE_DEVICE_CPU)
        flags |= CL_MEM_ALLOC_HOST_PTR;
    /* OpenCL has no empty buffers. */
    const size_t size = (size_t)ptl_max(bytes, 1);
    cl_int error = CL_SUCCESS;
    *buffer = ptl_cl.CreateBuffer(device->context, flags, size, data, &error);
    if (ptl_cl_make_room(device, error))
        *buffer = ptl_cl.CreateBuffer(device->context, flags, size, data, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a buffer"));
    atomic_fetch_add(&device->backlog.allocated_bytes, bytes);
    return PORTILE_OK;
}

portile_status ptl_cl_allocate(void *state, int64_t bytes, ptl_memory *memory)
{
    cl_mem handle = NULL;
    PTL_TRY(ptl_cl_create_buffer(state, CL_MEM_READ_WRITE, bytes, NULL, &handle));
    *memory = (ptl_memory){
        .handle = handle, .bytes = bytes, .space = handle, .readable = true, .writable = true};
    return PORTILE_OK;
}

void ptl_cl_release(ptl_memory *memory)
{
    if (memory->handle && !ptl_cl_is_forked())
        (void)ptl_cl.ReleaseMemObject(memory->handle);
    *memory = (ptl_memory){0};
}

/* Keeps the first error, so that a run of queries needs one check. */
static void query(cl_mem handle, cl_mem_info what, void *value, size_t size, cl_int *error)
{
    if (*error == CL_SUCCESS)
        *error = ptl_cl.GetMemObjectInfo(handle, what, size, value, NULL);
}

portile_status ptl_cl_adopt_memory(void *state, cl_mem handle, ptl_memory *memory)
{
    ptl_cl_device *device = state;
    PTL_TRY(ptl_cl_require_usable(device));
    cl_mem_object_type type = 0;
    cl_context context = NULL;
    cl_mem_flags flags = 0;
    size_t bytes = 0;
    size_t offset = 0;
    cl_mem parent = NULL;
    void *host = NULL;
    cl_int error = CL_SUCCESS;
    query(handle, CL_MEM_TYPE, &type, sizeof type, &error);
    query(handle, CL_MEM_CONTEXT, (void *)&context, sizeof(cl_context), &error);
    query(handle, CL_MEM_FLAGS, &flags, sizeof flags, &error);
    query(handle, CL_MEM_SIZE, &bytes, sizeof bytes, &error);
    query(handle, CL_MEM_OFFSET, &offset, sizeof offset, &error);
    query(handle, CL_MEM_ASSOCIATED_MEMOBJECT, (void *)&parent, sizeof(cl_mem), &error);
    query(parent ? parent : handle, CL_MEM_HOST_PTR, (void *)&host, sizeof host, &error);
    if (!ptl_cl_blames_handle(error))
        PTL_TRY(ptl_cl_check(device, error, "asking about a buffer"));
    if (error != CL_SUCCESS || type != CL_MEM_OBJECT_BUFFER)
        return ptl_fail(PORTILE_INVALID, "memory is not a valid OpenCL buffer");
    if (context != device->context)
        return ptl_fail(PORTILE_INVALID, "memory belongs to another context than the device's");
    PTL_TRY(ptl_cl_check(device, ptl_cl.RetainMemObject(handle), "retaining a buffer"));

    /* Sub-buffers alias through their parent, and buffers over host memory through that. */
    *memory = (ptl_memory){.handle = handle,
                           .bytes = (int64_t)bytes,
                           .origin = offset,
                           .readable = !(flags & CL_MEM_WRITE_ONLY),
                           .writable = !(flags & CL_MEM_READ_ONLY)};
    if (host && (flags & CL_MEM_USE_HOST_PTR))
        memory->origin += (uintptr_t)host;
    else
        memory->space = parent ? parent : handle;
    return PORTILE_OK;
}

static cl_int copy_once(ptl_cl_device *device, bool writes, cl_mem buffer, size_t offset,
                        void *data, size_t bytes)
{
    return writes ? ptl_cl.EnqueueWriteBuffer(device->queue, buffer, CL_TRUE, offset, bytes, data,
                                              0, NULL, NULL)
                  : ptl_cl.EnqueueReadBuffer(device->queue, buffer, CL_TRUE, offset, bytes, data, 0,
                                             NULL, NULL);
}

static portile_status copy(ptl_cl_device *device, bool writes, const ptl_memory *memory,
                           int64_t offset, void *data, int64_t bytes)
{
    PTL_TRY(ptl_cl_require_usable(device));
    cl_int error = copy_once(device, writes, memory->handle, (size_t)offset, data, (size_t)bytes);
    /* NVIDIA's driver allocates at the first use. Any other error may come from earlier work, and
     * a repeat would hide it. */
    if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE && ptl_cl_make_room(device, error))
        error = copy_once(device, writes, memory->handle, (size_t)offset, data, (size_t)bytes);
    return ptl_cl_check_wait(device, error, writes ? "writing a buffer" : "reading a buffer");
}

portile_status ptl_cl_write(void *state, const ptl_memory *memory, int64_t byte_offset,
                            const void *data, int64_t bytes)
{
    return copy(state, true, memory, byte_offset, (void *)data, bytes);
}

portile_status ptl_cl_read(void *state, const ptl_memory *memory, int64_t byte_offset, void *data,
                           int64_t bytes)
{
    return copy(state, false, memory, byte_offset, data, bytes);
}

portile_status ptl_cl_reserve_workspace(ptl_cl_device *device, int64_t bytes)
{
    if (bytes <= device->workspace.bytes)
        return PORTILE_OK;
    /* Doubling keeps a slowly growing problem from allocating on each call. */
    const int64_t grown =
        ptl_min(ptl_max(bytes, 2 * device->workspace.bytes), device->workspace_limit);
    ptl_cl_release(&device->workspace);
    const portile_status status = ptl_cl_allocate(device, grown, &device->workspace);
    if (status == PORTILE_OUT_OF_MEMORY && grown > bytes)
        return ptl_cl_allocate(device, bytes, &device->workspace);
    return status;
}
