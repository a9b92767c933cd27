/* Compiled, as C99 and as C++, with the one public header that HEADER names. -Wpadded holds its
 * structs to having no implicit padding, and -Wextra each _INIT to setting every field. */
#include HEADER

int main(void)
{
    const portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    const portile_device_options device = PORTILE_DEVICE_OPTIONS_INIT;
    const portile_elementwise_options elementwise = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    const portile_matmul_options matmul = PORTILE_MATMUL_OPTIONS_INIT;
    const portile_k_cross_mm_options k_cross_mm = PORTILE_K_CROSS_MM_OPTIONS_INIT;
    const portile_blocksparse_matmul_options blocksparse = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    const portile_softmax_options softmax = PORTILE_SOFTMAX_OPTIONS_INIT;
    const portile_taylor_attention_options taylor = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
#ifdef PORTILE_OPENCL_H
    const portile_cl_events events = PORTILE_CL_EVENTS_INIT;
    if (events.size != sizeof events || portile_cl_get_queue(NULL, NULL) != PORTILE_INVALID)
        return 1;
#endif
    return info.size != sizeof info || device.size != sizeof device ||
           elementwise.size != sizeof elementwise || matmul.size != sizeof matmul ||
           k_cross_mm.size != sizeof k_cross_mm || blocksparse.size != sizeof blocksparse ||
           softmax.size != sizeof softmax || taylor.size != sizeof taylor ||
           portile_dtype_size(PORTILE_F32) != 4;
}
