/* The kernels that touch the caller's state. They are one program for all types and widths. */
#include "cl/taylor/decode.cl"
#include "cl/taylor/scan.cl"
