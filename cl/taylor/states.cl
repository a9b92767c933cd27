/* The kernels that touch the caller's state. They are one program, which no type or width changes.
 */
#include "cl/taylor/decode.cl"
#include "cl/taylor/scan.cl"
