/* A user's program for the DLL: several threads share one device. It prints the library's log, and
 * has no manifest, so its code page is not UTF-8. Usage: windows_caller DEVICE */
#include <portile/portile.h>

#include <stdio.h>
#include <string.h>
#include <windows.h>

enum { THREADS = 4, ROUNDS = 6, SIDE = 160 };

static portile_device *device;

static void print_notice(void *user, portile_log_level level, const char *message)
{
    (void)user;
    printf("%s: %s\n", level == PORTILE_LOG_WARNING ? "warning" : "info", message);
}

/* With every element the same, the square has only one value too. */
static int squares_rightly(float value, float values[SIDE * SIDE])
{
    const int64_t shape[] = {SIDE, SIDE};
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = value;
    portile_tensor a = {0}, c = {0};
    int is_right = !portile_tensor_create(device, PORTILE_F32, 2, shape, values, &a) &&
                   !portile_tensor_create(device, PORTILE_F32, 2, shape, NULL, &c) &&
                   !portile_matmul(device, &a, &a, &c, NULL) &&
                   !portile_tensor_read(&c, values, sizeof(float[SIDE * SIDE]));
    for (int i = 0; i < SIDE * SIDE; i++)
        is_right &= values[i] == SIDE * value * value;
    portile_tensor_release(&a);
    portile_tensor_release(&c);
    return is_right;
}

static DWORD WINAPI work(void *argument)
{
    const int number = *(const int *)argument;
    float values[SIDE * SIDE];
    char name[32];
    snprintf(name, sizeof name, "absent-%d", number);
    for (int round = 0; round < ROUNDS; round++) {
        portile_device *absent = NULL;
        if (!squares_rightly((float)(number * ROUNDS + round), values))
            return 1;
        /* Each thread has its own last error. */
        const portile_status status = portile_device_open(name, NULL, &absent);
        Sleep(1);
        if (status != PORTILE_NO_DEVICE || !strstr(portile_last_error(), name))
            return 1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 3;
    portile_set_log(print_notice, NULL);
    if (argc != 2 || portile_device_open(argv[1], &options, &device)) {
        puts(portile_last_error());
        return 2;
    }
    HANDLE threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        threads[i] = CreateThread(NULL, 0, work, &numbers[i], 0, NULL);
    }
    DWORD failed = WaitForMultipleObjects(THREADS, threads, TRUE, INFINITE);
    for (int i = 0; i < THREADS && !failed; i++)
        GetExitCodeThread(threads[i], &failed);
    portile_device_release(device);
    return failed != 0;
}
