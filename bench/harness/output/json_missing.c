/* Takes the place of json_read.c and clblast_file.c in a build without Jansson. */
#include "bench/cli/cli.h"
#include "bench/peers/clblast_file.h"
#include "output.h"

static bool refuse(const char *path)
{
    complain("reading %s needs Jansson, and this command was built without it; install "
             "libjansson-dev (elsewhere, Jansson with its header) and pkg-config, and build again",
             path);
    return false;
}

bool read_json(const char *path, results *all)
{
    (void)all;
    return refuse(path);
}

bool read_clblast_file(const char *path, clblast_file *file)
{
    (void)file;
    return refuse(path);
}
