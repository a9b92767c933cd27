/* The buffer handle. */
#include "handles.h"

#include <inttypes.h>
#include <stdlib.h>

portile_status ptl_buffer_new(portile_device *device, ptl_memory *memory, portile_buffer **buffer)
{
    portile_buffer *made = malloc(sizeof *made);
    if (!made) {
        if (!memory->borrowed)
            device->backend->release(memory);
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a buffer's handle");
    }
    *made = (portile_buffer){
        .entry = {&device->pool, &made->memory, device->backend->release, memory->bytes, 0, NULL},
        .references = 1,
        .device = portile_device_retain(device),
        .memory = *memory};
    *buffer = made;
    return PORTILE_OK;
}

static portile_status allocate_anew(portile_device *device, int64_t bytes, int64_t capacity,
                                    portile_buffer **buffer)
{
    ptl_memory memory = {0};
    portile_status status = device->backend->allocate(device->state, capacity, &memory);
    if (status == PORTILE_OUT_OF_MEMORY && capacity > bytes)
        status = device->backend->allocate(device->state, bytes, &memory);
    PTL_TRY(status);
    PTL_TRY(ptl_buffer_new(device, &memory, buffer));
    atomic_store(&(*buffer)->is_private, true);
    return PORTILE_OK;
}

portile_status ptl_buffer_allocate(portile_device *device, int64_t bytes, portile_buffer **buffer)
{
    if (bytes < 0)
        return ptl_fail(PORTILE_INVALID, "bytes is %" PRId64 "; it must not be negative", bytes);
    if (bytes > device->info.max_buffer_bytes)
        return ptl_fail(PORTILE_OUT_OF_MEMORY,
                        "%" PRId64
                        " bytes are asked for, but a buffer on %s holds at most %" PRId64,
                        bytes, device->info.name, device->info.max_buffer_bytes);
    if (device->backend->require_usable)
        PTL_TRY(device->backend->require_usable(device->state));
    int64_t capacity = 0;
    *buffer = (portile_buffer *)ptl_pool_take(&device->pool, bytes, &capacity);
    if (*buffer) {
        atomic_store(&(*buffer)->references, 1);
        portile_device_retain(device);
    } else {
        PTL_TRY(allocate_anew(device, bytes, capacity, buffer));
    }
    (*buffer)->memory.bytes = bytes;
    return PORTILE_OK;
}

portile_status portile_buffer_create(portile_device *device, int64_t bytes, portile_buffer **buffer)
{
    ptl_enter(__func__);
    PTL_REQUIRE(buffer);
    *buffer = NULL;
    PTL_REQUIRE(device);
    return ptl_buffer_allocate(device, bytes, buffer);
}

ptl_memory ptl_host_memory(void *data, int64_t bytes)
{
    return (ptl_memory){.handle = data,
                        .bytes = bytes,
                        .origin = (uintptr_t)data,
                        .readable = true,
                        .writable = true,
                        .borrowed = true};
}

portile_status portile_buffer_wrap(portile_device *device, void *data, int64_t bytes,
                                   portile_buffer **buffer)
{
    ptl_enter(__func__);
    PTL_REQUIRE(buffer);
    *buffer = NULL;
    PTL_REQUIRE(device);
    if (!device->backend->is_host)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "device is %s, and only cpu wraps host memory; copy it with "
                        "portile_tensor_create, or wrap a cl_mem",
                        device->info.name);
    if (bytes < 0 || bytes > PTL_MAX_BUFFER_BYTES ||
        (uint64_t)bytes > UINTPTR_MAX - (uintptr_t)data)
        return ptl_fail(PORTILE_INVALID, "bytes is %" PRId64 ", which no host memory can have",
                        bytes);
    if (bytes > 0)
        PTL_REQUIRE(data);
    ptl_memory memory = ptl_host_memory(data, bytes);
    return ptl_buffer_new(device, &memory, buffer);
}

static portile_status check_range(const portile_buffer *buffer, int64_t byte_offset,
                                  const void *data, int64_t bytes)
{
    PTL_REQUIRE(buffer);
    if (byte_offset < 0 || bytes < 0 || bytes > buffer->memory.bytes - byte_offset)
        return ptl_fail(PORTILE_INVALID,
                        "%" PRId64 " bytes at byte_offset %" PRId64 " leave the buffer of %" PRId64
                        " bytes",
                        bytes, byte_offset, buffer->memory.bytes);
    if (bytes > 0)
        PTL_REQUIRE(data);
    return PORTILE_OK;
}

portile_status portile_buffer_write(portile_buffer *buffer, int64_t byte_offset, const void *data,
                                    int64_t bytes)
{
    ptl_enter(__func__);
    PTL_TRY(check_range(buffer, byte_offset, data, bytes));
    if (bytes == 0)
        return PORTILE_OK;
    const portile_device *device = buffer->device;
    return device->backend->write(device->state, &buffer->memory, byte_offset, data, bytes);
}

portile_status portile_buffer_read(portile_buffer *buffer, int64_t byte_offset, void *data,
                                   int64_t bytes)
{
    ptl_enter(__func__);
    PTL_TRY(check_range(buffer, byte_offset, data, bytes));
    if (bytes == 0)
        return PORTILE_OK;
    const portile_device *device = buffer->device;
    return device->backend->read(device->state, &buffer->memory, byte_offset, data, bytes);
}

int64_t portile_buffer_size(const portile_buffer *buffer)
{
    return buffer ? buffer->memory.bytes : 0;
}

portile_device *portile_buffer_device(const portile_buffer *buffer)
{
    return buffer ? buffer->device : NULL;
}

portile_buffer *portile_buffer_retain(portile_buffer *buffer)
{
    if (buffer)
        atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void portile_buffer_release(portile_buffer *buffer)
{
    if (!buffer || !ptl_drop_reference(&buffer->references))
        return;
    portile_device *device = buffer->device;
    ptl_pool_put(&buffer->entry, atomic_load(&buffer->is_private));
    portile_device_release(device);
}
