/* The network @p@, tuned by Foresee for @machine@.

@cpu@   Build @p@.c with GCC or Clang and link with -lpthread -lm, or link the shared library beside it.
@cpu@   Weights are read-only and may be shared by any number of contexts. A context holds all other state; use
@cpu@   each from one thread at a time. */
@gpu@   Build @p@.c with GCC or Clang and link with -ldl, or link the shared library beside it. The GPU's driver is found
@gpu@   at run time. Weights are read-only and may be shared by any number of contexts, each of which copies them to its
@gpu@   GPU. A context holds all other state; use each from one thread at a time. */
#ifndef @P@_H
#define @P@_H

#include <stddef.h>
@ranges@#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors are dense and row-major. A bool takes one byte. The pointer to a tensor of no elements may be null. */
@ports@
enum {
  @P@_OK = 0,
@cpu@  @P@_ERROR_ARGUMENT = 1,  /* a null pointer, or a thread count outside 0 to 1024 */
@cpu@  @P@_ERROR_CPU = 2,       /* this CPU lacks instructions that the kernels use */
@gpu@  @P@_ERROR_ARGUMENT = 1,  /* a null pointer, or a GPU's number below -1 */
  @P@_ERROR_READ = 3,      /* the weights file cannot be opened or read */
  @P@_ERROR_WEIGHTS = 4,   /* the weights file is damaged, or belongs to another build */
@cpu@  @P@_ERROR_RESOURCES = 5, /* out of memory or threads */
@gpu@  @P@_ERROR_RESOURCES = 5, /* out of memory on the host */
@gpu@  @P@_ERROR_GPU = 6,       /* the driver or the GPU is missing, or failed */
@ranges@  @P@_ERROR_SIZE = 8,      /* a size is outside its range, or none has been set */
  @P@_ERROR_INDEX = 7      /* an index is out of range; the outputs are void, and the context is still good */
};

typedef struct @p@_weights @p@_weights;
typedef struct @p@_context @p@_context;

@cpu@/* Reads and verifies the weights file. Free the weights after every context that uses them. */
@gpu@/* Reads and verifies the weights file. They may be freed once the contexts have been created. */
int @p@_weights_load(const char *path, @p@_weights **weights);
/* The same, from the content of such a file. It is copied, so it need be neither aligned nor kept. */
int @p@_weights_from_memory(const void *content, size_t size, @p@_weights **weights);
void @p@_weights_free(@p@_weights *weights);

@cpu@/* `threads` counts the caller's. 0 means as many as the network was tuned for, within the caller's CPU mask. */
@cpu@int @p@_context_create(const @p@_weights *weights, int threads, @p@_context **context);
@gpu@/* `gpu` is a number in the driver's order. -1 means the first of the model that the network was tuned for, or else 0. */
@gpu@int @p@_context_create(const @p@_weights *weights, int gpu, @p@_context **context);
void @p@_context_destroy(@p@_context *context);

@ranges@/* Sets the sizes of the runs that follow, in the order above. It allocates nothing, so it may precede every run. After
@ranges@   a failure the context has no sizes. */
@ranges@int @p@_set_sizes(@p@_context *context, const int64_t *sizes);
@ranges@
@ranges@/* Writes the extents of an input or an output at those sizes, one for each of its RANK axes. */
@ranges@int @p@_input_shape(const @p@_context *context, int input, int64_t *shape);
@ranges@int @p@_output_shape(const @p@_context *context, int output, int64_t *shape);
@ranges@
@ranges@/* Gives every cache, coming in and going out, room for so many rows along its axis, of which the first are in use. One
@ranges@   buffer may then be both, and a run writes only its new rows. With 0, the default, caches are dense and lie apart.
@ranges@   Set the sizes again afterwards. */
@ranges@int @p@_set_cache_room(@p@_context *context, int64_t rows);
@ranges@
@cpu@/* Takes one pointer for each input and each output, in the order above. No output may overlap another tensor. */
@gpu@/* Takes one pointer to the host's memory for each input and each output, in the order above. Only these are copied, and
@gpu@   all other tensors stay on the GPU. After @P@_ERROR_GPU the context can only be destroyed. */
int @p@_run(@p@_context *context, const void *const *inputs, void *const *outputs);

@cpu@/* Whether this CPU has the instructions that the kernels use, and the machine that those were chosen for. */
@cpu@int @p@_runs_here(void);
@cpu@const char *@p@_machine(void);
@cpu@
/* The name, type and shape of each input and output, as JSON. */
const char *@p@_ports(void);

@cpu@/* For @P@_ERROR_INDEX it names the operator that last failed on this thread. */
@gpu@/* For @P@_ERROR_GPU and @P@_ERROR_INDEX it names the driver's call or the operator that last failed on this thread. */
const char *@p@_error_text(int code);

#ifdef __cplusplus
}
#endif

#endif
