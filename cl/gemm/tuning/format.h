/* The text of a tuning file, as docs/tuning.md specifies it. Nothing here touches a file, a device
 * or the locale. */
#ifndef PTL_CL_GEMM_TUNING_FORMAT_H
#define PTL_CL_GEMM_TUNING_FORMAT_H

#include "class.h"

#define PTL_CL_TUNING_MAGIC "portile-tuning"
#define PTL_CL_TUNING_VERSION 1
#define PTL_CL_TUNING_MAX_BYTES (1 << 20)
#define PTL_CL_TUNING_LINE_SIZE 1024

typedef enum ptl_cl_line_kind {
    PTL_CL_LINE_DEVICE,
    PTL_CL_LINE_PRODUCT,
    PTL_CL_LINE_OTHER /* blank, a comment, or something that a later release wrote */
} ptl_cl_line_kind;

typedef struct ptl_cl_line {
    ptl_cl_line_kind kind;
    int number;
    const char *text; /* without blanks at either end; not terminated */
    size_t length;
    ptl_cl_tuned entry; /* of a product. Its tile has no rate, and may suit no kernel */
} ptl_cl_line;

typedef void (*ptl_cl_line_visitor)(void *user, const ptl_cl_line *line);

/* Visits the lines between the header and "end", but only if the whole text is sound. Otherwise
 * the last error completes the sentence "the file ...". No bytes at all is a file with no lines. */
portile_status ptl_cl_parse_tuning(const char *text, size_t bytes, ptl_cl_line_visitor visit,
                                   void *user);

bool ptl_cl_line_is(const ptl_cl_line *line, const char *text);

/* A product's line, without its end. */
void ptl_cl_format_tuned(const ptl_cl_tuned *entry, char text[PTL_CL_TUNING_LINE_SIZE]);

#endif
