/* portile devices: what the library finds, and what it passed over. */
#include "bench/harness/target.h"
#include "cli.h"
#include "commands.h"

#include <portile/portile.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: portile devices\n\n"
    "Opens each device, and shows its kind, hardware, driver, memory and usable units, with the\n"
    "reason for any driver or unit that was passed over. The default device follows\n"
    "$PORTILE_DEVICE, and $PORTILE_KERNELS caps the units.\n";

typedef struct warnings {
    char text[8192];
} warnings;

/* Devices are opened more than once, so the same warning can come again. */
static void keep_warning(void *user, portile_log_level level, const char *message)
{
    warnings *kept = user;
    const size_t used = strlen(kept->text);
    if (level == PORTILE_LOG_WARNING && !strstr(kept->text, message))
        format_text(kept->text + used, sizeof kept->text - used, "warning: %s\n", message);
}

static void print_device(int index, const char *default_name)
{
    const double gibibyte = 1 << 30;
    portile_device_info listed = PORTILE_DEVICE_INFO_INIT;
    if (portile_device_describe(index, &listed) != PORTILE_OK) {
        complain("%s", portile_last_error());
        return;
    }
    printf("%s%s\n", listed.name, strcmp(listed.name, default_name) == 0 ? " (default)" : "");
    printf("  kind         %s, %lld %s\n", target_kind_name(&listed),
           (long long)listed.compute_units, index == 0 ? "threads" : "compute units");
    printf("  description  %s\n", listed.description);
    if (listed.driver[0])
        printf("  driver       %s\n", listed.driver);
    printf("  memory       %.1f GiB, at most %.1f GiB in one buffer\n",
           (double)listed.memory_bytes / gibibyte,
           (double)(listed.max_buffer_bytes < listed.memory_bytes ? listed.max_buffer_bytes
                                                                  : listed.memory_bytes) /
               gibibyte);

    portile_device_info opened = PORTILE_DEVICE_INFO_INIT;
    if (target_describe(listed.name, &opened))
        printf("  units        %s\n", opened.units);
    else
        printf("  unusable     %s\n", portile_last_error());
}

int command_devices(int argc, char **argv)
{
    int status = read_options(argc, argv, help, &(cli_option){0}, NULL);
    if (status != OPTIONS_READ)
        return status;

    static warnings kept;
    portile_set_log(keep_warning, &kept);
    status = EXIT_OK;
    portile_device_info chosen = PORTILE_DEVICE_INFO_INIT;
    if (!target_describe(NULL, &chosen)) {
        complain("there is no default device: %s", portile_last_error());
        status = EXIT_USAGE;
    }
    int count = 0;
    if (portile_device_count(&count) != PORTILE_OK) {
        complain("%s", portile_last_error());
        status = EXIT_USAGE;
    }
    for (int i = 0; i < count; i++)
        print_device(i, chosen.name);
    fputs(kept.text, stdout);
    const char *named = getenv("PORTILE_DEVICE");
    if (strcmp(chosen.name, "cpu") == 0 && !(named && *named))
        puts("cpu is the default, as there is no GPU that works.");
    return status;
}
