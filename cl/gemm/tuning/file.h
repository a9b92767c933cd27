/* Where the tuning file is, and its bytes. */
#ifndef PTL_CL_GEMM_TUNING_FILE_H
#define PTL_CL_GEMM_TUNING_FILE_H

#include <portile/portile.h>

#include <stdbool.h>
#include <stddef.h>

#define PTL_CL_TUNING_PATH_SIZE 4096

/* False if tuning is switched off, or the user has no home. */
bool ptl_cl_find_tuning_file(char path[PTL_CL_TUNING_PATH_SIZE]);

/* A missing file has no bytes. A failure's sentence goes on from "the file ...". The caller frees
 * `*text` either way. */
portile_status ptl_cl_read_tuning_file(const char *path, char **text, size_t *bytes);

#endif
