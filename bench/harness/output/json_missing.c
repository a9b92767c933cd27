/* Takes the place of json_read.c in a build without Jansson. */
#include "bench/cli/cli.h"
#include "output.h"

bool read_json(const char *path, results *all)
{
    (void)all;
    complain("reading %s needs Jansson, and this command was built without it; install "
             "libjansson-dev (elsewhere, Jansson with its header) and pkg-config, and build again",
             path);
    return false;
}
