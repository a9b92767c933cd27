#include "machine.h"

#include "bench/cli/cli.h"
#include "src/core/system.h"

#include <portile/portile.h>

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

/* Leaves "Debian GNU/Linux 12 (bookworm), " or the like, or nothing. */
static void read_distribution(char *prefix, size_t size)
{
    FILE *file = fopen("/etc/os-release", "r");
    if (!file)
        return;
    char line[256];
    char name[128];
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "PRETTY_NAME=\"%127[^\"]", name) == 1)
            format_text(prefix, size, "%s, ", name);
    fclose(file);
}

void machine_describe(machine *host)
{
    *host = (machine){.cpu_count = ptl_allowed_cpus()};
    SET_TEXT(host->portile_version, "%s", portile_version());

    portile_device_info cpu = PORTILE_DEVICE_INFO_INIT;
    if (portile_device_describe(0, &cpu) == PORTILE_OK)
        SET_TEXT(host->cpu, "%s", cpu.description);

    char distribution[160] = "";
    read_distribution(distribution, sizeof distribution);
    struct utsname system;
    if (uname(&system) == 0)
        SET_TEXT(host->os, "%s%s %s %s", distribution, system.sysname, system.release,
                 system.machine);

    const time_t now = time(NULL);
    struct tm utc;
    if (gmtime_r(&now, &utc))
        strftime(host->date, sizeof host->date, "%Y-%m-%dT%H:%M:%SZ", &utc);
}
