/* Times a process's way to its first result on an OpenCL device, apart from the driver's own start.
 * Run it twice: the first run fills the caches. */
#include "bench/harness/timing.h"
#include "cl/runtime/listing.h"

#include <stdio.h>
#include <string.h>

enum { SIDE = 256 };

typedef struct moment {
    double wall, cpu;
} moment;

static moment now(void)
{
    return (moment){clock_ms() / 1e3, cpu_time_ms() / 1e3};
}

static void print_lap(const char *title, moment *start)
{
    const moment end = now();
    printf("%-20s %6.3f s, %6.3f s of CPU\n", title, end.wall - start->wall, end.cpu - start->cpu);
    *start = end;
}

/* What any OpenCL program pays: loading the drivers, a context and a queue. */
static cl_command_queue start_driver(const char *name)
{
    for (int index = 0; index < ptl_cl_hardware_count(); index++) {
        const ptl_cl_hardware *hardware = ptl_cl_hardware_at(index);
        if (strcmp(hardware->info.name, name) != 0)
            continue;
        cl_context context = ptl_cl.CreateContext(NULL, 1, &hardware->id, NULL, NULL, NULL);
        return context ? ptl_cl.CreateCommandQueue(context, hardware->id, 0, NULL) : NULL;
    }
    return NULL;
}

static bool multiply_ones(portile_device *device)
{
    static float values[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = 1;
    const int64_t shape[] = {SIDE, SIDE};
    portile_tensor a = {0};
    portile_tensor c = {0};
    const bool failed = portile_tensor_create(device, PORTILE_F32, 2, shape, values, &a) ||
                        portile_tensor_create(device, PORTILE_F32, 2, shape, NULL, &c) ||
                        portile_matmul(device, &a, &a, &c, NULL) ||
                        portile_tensor_read(&c, values, sizeof values);
    portile_buffer_release(a.buffer);
    portile_buffer_release(c.buffer);
    if (failed || values[0] != SIDE)
        complain("%s", failed ? portile_last_error() : "the result is wrong");
    return !failed && values[0] == SIDE;
}

int main(int argc, char **argv)
{
    moment start = now();
    cl_command_queue queue = argc == 2 ? start_driver(argv[1]) : NULL;
    if (!queue) {
        complain("usage: warm_start opencl:N, with a device that 'portile devices' lists");
        return EXIT_USAGE;
    }
    print_lap("the driver's start", &start);
    portile_device *device = NULL;
    if (portile_cl_wrap_queue(queue, NULL, &device) != PORTILE_OK) {
        complain("%s", portile_last_error());
        return EXIT_USAGE;
    }
    print_lap("opening the device", &start);
    const bool is_right = multiply_ones(device);
    print_lap("the first result", &start);
    portile_device_release(device);
    return is_right ? EXIT_OK : EXIT_WRONG;
}
