/* The OpenCL dialect. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double fs_widest_float;
#else
typedef float fs_widest_float;
#endif
typedef long fs_int;
typedef ulong fs_unsigned;
typedef uchar fs_bool;

#define FS_KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1)))
#define FS_INLINE static inline
#define FS_GLOBAL __global
#define FS_SHARED __local
#define FS_RESTRICT restrict
#define FS_SHARED_ARRAY(type, name, elements) __local type name[elements] __attribute__((aligned(16)))
#define FS_BLOCK get_group_id(0)
#define FS_THREAD get_local_id(0)
#define FS_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define FS_SPLAT2(x) (float2)(x)
#define FS_SPLAT4(x) (float4)(x)
#define FS_MATH(name) name
#define FS_BITS(x) as_uint(x)
#define FS_FROM_BITS(bits) as_float(bits)
#define FS_INF INFINITY
#define FS_NAN NAN
#define FS_INT_MAX LONG_MAX
