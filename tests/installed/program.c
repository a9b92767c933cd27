/* A user's program, which is also compiled as C++. It prints the version and one product. */
#include <portile/opencl.h>
#include <portile/portile.h>

#include <stdio.h>

int main(void)
{
    const float values[] = {1, 2, 3, 4};
    const int64_t shape[] = {2, 2};
    float product[4];
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.alpha = 2;
    portile_device *device = NULL;
    portile_tensor a;
    portile_tensor c;
    if (portile_device_open("cpu", NULL, &device) ||
        portile_tensor_create(device, PORTILE_F32, 2, shape, values, &a) ||
        portile_tensor_create(device, PORTILE_F32, 2, shape, NULL, &c) ||
        portile_matmul(device, &a, &a, &c, &options) ||
        portile_tensor_read(&c, product, sizeof product)) {
        fprintf(stderr, "%s\n", portile_last_error());
        return 1;
    }
    printf("%s: %g %g %g %g\n", portile_version(), product[0], product[1], product[2], product[3]);
    portile_tensor_release(&a);
    portile_tensor_release(&c);
    portile_device_release(device);
    return 0;
}
