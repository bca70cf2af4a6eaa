/* The network @p@, tuned by Foresee for @machine@.

   Build @p@.c with GCC or Clang and link with -ldl, or link the shared library beside it. The GPU's driver is found
   at run time. Weights are read-only and may be shared by any number of contexts, each of which copies them to its
   GPU. A context holds all other state; use each from one thread at a time. */
#ifndef @P@_H
#define @P@_H

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors are dense and row-major. A bool takes one byte. */
@ports@
enum {
  @P@_OK = 0,
  @P@_ERROR_ARGUMENT = 1,   /* a null pointer, or a GPU's number below -1 */
  @P@_ERROR_READ = 3,       /* the weights file cannot be opened or read */
  @P@_ERROR_WEIGHTS = 4,    /* the weights file is damaged, or belongs to another build */
  @P@_ERROR_RESOURCES = 5,  /* out of memory on the host */
  @P@_ERROR_GPU = 6,        /* the driver or the GPU is missing, or failed */
  @P@_ERROR_INDEX = 7       /* an index is out of range; the outputs are void, and the context is still good */
};

typedef struct @p@_weights @p@_weights;
typedef struct @p@_context @p@_context;

/* Reads and verifies the weights file. They may be freed once the contexts have been created. */
int @p@_weights_load(const char *path, @p@_weights **weights);
void @p@_weights_free(@p@_weights *weights);

/* `gpu` is a number in the driver's order. -1 means the first of the model that the network was tuned for, or else 0. */
int @p@_context_create(const @p@_weights *weights, int gpu, @p@_context **context);
void @p@_context_destroy(@p@_context *context);

/* Takes one pointer to the host's memory for each input and each output, in the order above. Only these are copied, and
   all other tensors stay on the GPU. After @P@_ERROR_GPU the context can only be destroyed. */
int @p@_run(@p@_context *context, const void *const *inputs, void *const *outputs);

/* The name, type and shape of each input and output, as JSON. */
const char *@p@_ports(void);

/* For @P@_ERROR_GPU and @P@_ERROR_INDEX it names the driver's call or the operator that last failed on this thread. */
const char *@p@_error_text(int code);

#ifdef __cplusplus
}
#endif

#endif
