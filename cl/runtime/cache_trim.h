/* Keeps the kernel cache within its bound. */
#ifndef PTL_CL_CACHE_TRIM_H
#define PTL_CL_CACHE_TRIM_H

/* A file is named by 16 hexadecimal digits and ".bin"; a draft has a dot and six more. */
enum { PTL_CL_CACHE_BYTES = 256 << 20, PTL_CL_CACHE_NAME_SIZE = 32 };

/* Removes abandoned drafts from an open folder, and over the bound, the least recently used files.
 * The folder may hold anything else, which is neither counted nor touched. */
void ptl_cl_trim_cache(int folder);

#endif
