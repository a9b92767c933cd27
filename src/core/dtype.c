#include "dtype.h"

int portile_dtype_size(portile_dtype dtype)
{
    return ptl_is_dtype(dtype) ? ptl_dtype_size(dtype) : 0;
}

const char *portile_dtype_name(portile_dtype dtype)
{
    return ptl_is_dtype(dtype) ? ptl_dtypes[dtype].name : "unknown";
}
