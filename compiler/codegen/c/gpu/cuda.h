/* The CUDA dialect. */
typedef double fs_widest_float;
typedef long long fs_int;
typedef unsigned long long fs_unsigned;
typedef unsigned char fs_bool;

#define FS_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads)
#define FS_INLINE static __device__ __forceinline__
#define FS_GLOBAL
#define FS_SHARED
#define FS_RESTRICT __restrict__
#define FS_SHARED_ARRAY(type, name, elements) __shared__ __align__(16) type name[elements]
#define FS_BLOCK blockIdx.x
#define FS_THREAD threadIdx.x
#define FS_BARRIER __syncthreads()
#define FS_SPLAT2(x) make_float2(x, x)
#define FS_SPLAT4(x) make_float4(x, x, x, x)
#define FS_MATH(name) name##f
#define FS_BITS(x) __float_as_uint(x)
#define FS_FROM_BITS(bits) __uint_as_float(bits)
#define FS_INF __int_as_float(0x7f800000)
#define FS_NAN __int_as_float(0x7fc00000)
#define FS_INT_MAX 0x7fffffffffffffffLL
