#include "inject.h"

#include <string.h>

static const fault *planned;
static int requests_left;
static const char *struck;
static bool is_inside, is_exposed, is_failing;

void plan_fault(const fault *kind, int position)
{
    planned = kind;
    requests_left = position;
    struck = NULL;
    is_failing = false;
}

const char *struck_function(void)
{
    return struck;
}

void enter_library(bool may_fail)
{
    is_inside = true;
    is_exposed = may_fail;
}

void leave_library(void)
{
    is_inside = is_exposed = false;
    is_failing = is_failing && planned->lasts == FOR_GOOD;
}

bool is_in_library(void)
{
    return is_inside;
}

static bool strikes(const char *function)
{
    if (!is_exposed || (planned->only && strcmp(planned->only, function) != 0))
        return false;
    if (requests_left-- != 0)
        return is_failing;
    struck = function;
    is_failing = planned->lasts != ONCE;
    return true;
}

bool host_fails(const char *function)
{
    return planned && planned->code == 0 && strikes(function);
}

cl_int driver_error(const char *function)
{
    return planned && planned->code != 0 && strikes(function) ? planned->code : CL_SUCCESS;
}
