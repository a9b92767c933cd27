/* Finding a device: the list of all back ends' devices, names, and the default. */
#include "backends.h"
#include "handles.h"
#include "src/check/options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { CPU_INDEX = 0, MAX_DEVICES = 128 };

typedef struct listed_device {
    const ptl_backend *backend;
    int index; /* within the back end */
} listed_device;

/* Asks no more back ends than it must, so that a program on "cpu" never loads a driver. */
static bool locate(int index, listed_device *found)
{
    for (const ptl_backend *const *backend = ptl_backends; *backend && index >= 0; backend++) {
        const int count = (*backend)->count();
        if (index < count) {
            *found = (listed_device){*backend, index};
            return true;
        }
        index -= count;
    }
    return false;
}

static int count_devices(void)
{
    int count = 0;
    for (const ptl_backend *const *backend = ptl_backends; *backend; backend++)
        count += (*backend)->count();
    return count;
}

static portile_status describe(int index, portile_device_info *info, double *merit)
{
    listed_device listed;
    if (!locate(index, &listed))
        return ptl_fail(PORTILE_NO_DEVICE, "index is %d, but the devices are numbered 0 to %d",
                        index, count_devices() - 1);
    *info = (portile_device_info)PORTILE_DEVICE_INFO_INIT;
    *merit = 0;
    return listed.backend->describe(listed.index, info, merit);
}

portile_status portile_device_count(int *count)
{
    ptl_enter(__func__);
    PTL_REQUIRE(count);
    *count = count_devices();
    return PORTILE_OK;
}

portile_status portile_device_describe(int index, portile_device_info *info)
{
    ptl_enter(__func__);
    PTL_REQUIRE(info);
    portile_device_info found;
    double merit = 0;
    PTL_TRY(describe(index, &found, &merit));
    return ptl_write_info(&found, info);
}

static portile_status open_listed(void *source, const ptl_settings *settings,
                                  portile_device_info *info, void **state)
{
    const listed_device *listed = source;
    return listed->backend->open(listed->index, settings, info, state);
}

static portile_status open_index(int index, const portile_device_options *options,
                                 portile_device **device)
{
    listed_device listed;
    if (!locate(index, &listed))
        return ptl_fail(PORTILE_NO_DEVICE, "device %d is gone", index);
    return ptl_device_new(listed.backend, open_listed, &listed, options, device);
}

/* In any case. */
static bool contains(const char *text, const char *part)
{
    while (*text && strncasecmp(text, part, strlen(part)) != 0)
        text++;
    return *text != '\0';
}

/* Whether `name` says enough to be looked for in a description: "T4" and "4090" do. A small number,
 * a letter or a sign is found in nearly any, as "0" is in "2.60GHz". */
static bool is_distinctive(const char *name)
{
    int letters = 0;
    int digits = 0;
    int digits_in_a_row = 0;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        const bool is_digit = isdigit(*at);
        letters += isalpha(*at) || *at >= 0x80;
        digits += is_digit;
        digits_in_a_row = is_digit ? digits_in_a_row + 1 : 0;
        if (digits_in_a_row >= 3 || (letters > 0 && letters + digits >= 2))
            return true;
    }
    return false;
}

/* 0 for no match. An exact name comes first, then a GPU, then a match in the description. */
static int match_strength(const portile_device_info *info, const char *name)
{
    if (strcasecmp(info->name, name) == 0)
        return 8;
    if (!is_distinctive(name))
        return 0;
    const int part = contains(info->description, name) ? 2 : contains(info->driver, name);
    return part && info->kind == PORTILE_DEVICE_GPU ? part + 4 : part;
}

static portile_status open_named(const char *source, const char *name,
                                 const portile_device_options *options, portile_device **device)
{
    if (strcasecmp(name, "cpu") == 0)
        return open_index(CPU_INDEX, options, device);
    char names[512] = "";
    int best = -1;
    int best_strength = 0;
    const int count = count_devices();
    for (int index = 0; index < count; index++) {
        portile_device_info info;
        double merit = 0;
        if (describe(index, &info, &merit) != PORTILE_OK)
            continue;
        const int strength = match_strength(&info, name);
        if (strength > best_strength) {
            best = index;
            best_strength = strength;
        }
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s (%.80s)", used ? ", " : "",
                       info.name, info.description);
    }
    if (best >= 0)
        return open_index(best, options, device);
    ptl_set_error("%s is \"%.80s\", which matches none of the devices: %s", source, name, names);
    for (const ptl_backend *const *backend = ptl_backends; *backend; backend++) {
        if ((*backend)->omissions)
            ptl_set_error("%s%s", ptl_error_sentence(), (*backend)->omissions());
    }
    return PORTILE_NO_DEVICE;
}

/* Opening only shows that the driver compiles. Writing to a reversed view runs a kernel. */
static portile_status try_a_kernel(portile_device *device)
{
    const float values[] = {1, 2, 3, 4};
    float found[] = {0, 0, 0, 0};
    portile_tensor reversed = {
        .dtype = PORTILE_F32, .rank = 1, .offset = 3, .shape = {4}, .strides = {-1}};
    PTL_TRY(ptl_buffer_allocate(device, sizeof values, &reversed.buffer));
    portile_status status = ptl_write_tensor(&reversed, values, sizeof values);
    if (status == PORTILE_OK)
        status =
            device->backend->read(device->state, &reversed.buffer->memory, 0, found, sizeof found);
    portile_buffer_release(reversed.buffer);
    for (int i = 0; i < 4 && status == PORTILE_OK; i++) {
        if (found[3 - i] != values[i])
            status = ptl_fail(PORTILE_DRIVER_ERROR, "a copy of four numbers comes out wrong");
    }
    return status;
}

static portile_status open_if_working(int index, const portile_device_options *options,
                                      portile_device **device)
{
    PTL_TRY(open_index(index, options, device));
    const portile_status status = try_a_kernel(*device);
    if (status == PORTILE_OK)
        return status;
    ptl_set_error("%s (%s) does not work: %s", (*device)->info.name, (*device)->info.description,
                  ptl_error_sentence());
    portile_device_release(*device);
    *device = NULL;
    return status;
}

static portile_status open_default(const portile_device_options *options, portile_device **device)
{
    /* A merit of -1 marks what is no GPU, or has been tried. */
    double merits[MAX_DEVICES] = {0};
    const int count = (int)ptl_min(count_devices(), MAX_DEVICES);
    for (int index = 0; index < count; index++) {
        portile_device_info info;
        if (describe(index, &info, &merits[index]) != PORTILE_OK || info.kind != PORTILE_DEVICE_GPU)
            merits[index] = -1;
    }
    for (;;) {
        int best = 0;
        for (int index = 1; index < count; index++)
            best = merits[index] > merits[best] ? index : best;
        if (merits[best] < 0)
            return open_index(CPU_INDEX, options, device);
        const portile_status status = open_if_working(best, options, device);
        if (status == PORTILE_OK || status == PORTILE_INVALID)
            return status;
        ptl_log(PORTILE_LOG_WARNING, "a GPU is passed over as the default device: %s",
                ptl_error_sentence());
        merits[best] = -1;
    }
}

portile_status portile_device_open(const char *name, const portile_device_options *options,
                                   portile_device **device)
{
    ptl_enter(__func__);
    PTL_REQUIRE(device);
    *device = NULL;
    if (name && *name)
        return open_named("name", name, options, device);
    char room[PTL_PATH_SIZE];
    name = ptl_get_variable("PORTILE_DEVICE", room);
    if (name && *name)
        return open_named("PORTILE_DEVICE", name, options, device);
    return open_default(options, device);
}
