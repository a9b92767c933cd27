#include "machine.h"

#include "bench/system/system.h"

#include <portile/portile.h>

#include <time.h>

void machine_describe(machine *host)
{
    *host = (machine){.cpu_count = ptl_allowed_cpus()};
    SET_TEXT(host->portile_version, "%s", portile_version());

    portile_device_info cpu = PORTILE_DEVICE_INFO_INIT;
    if (portile_device_describe(0, &cpu) == PORTILE_OK)
        SET_TEXT(host->cpu, "%s", cpu.description);

    describe_system(host->os, sizeof host->os);

    const time_t now = time(NULL);
    const struct tm *utc = gmtime(&now);
    if (utc)
        strftime(host->date, sizeof host->date, "%Y-%m-%dT%H:%M:%SZ", utc);
}
