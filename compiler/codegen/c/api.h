/* The network @p@, tuned by Foresee for @machine@.

   Build @p@.c with GCC or Clang and link with -lpthread -lm, or link the shared library beside it.
   Weights are read-only and may be shared by any number of contexts. A context holds all other state; use
   each from one thread at a time. */
#ifndef @P@_H
#define @P@_H

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors are dense and row-major. A bool takes one byte. */
@ports@
enum {
  @P@_OK = 0,
  @P@_ERROR_ARGUMENT = 1,  /* a null pointer, or a thread count outside 0 to 1024 */
  @P@_ERROR_CPU = 2,       /* this CPU lacks instructions that the kernels use */
  @P@_ERROR_READ = 3,      /* the weights file cannot be opened or read */
  @P@_ERROR_WEIGHTS = 4,   /* the weights file is damaged, or belongs to another build */
  @P@_ERROR_RESOURCES = 5, /* out of memory or threads */
  @P@_ERROR_INDEX = 7      /* an index is out of range; the outputs are void, and the context is still good */
};

typedef struct @p@_weights @p@_weights;
typedef struct @p@_context @p@_context;

/* Reads and verifies the weights file. Free the weights after every context that uses them. */
int @p@_weights_load(const char *path, @p@_weights **weights);
void @p@_weights_free(@p@_weights *weights);

/* `threads` counts the caller's. 0 means as many as the network was tuned for, within the caller's CPU mask. */
int @p@_context_create(const @p@_weights *weights, int threads, @p@_context **context);
void @p@_context_destroy(@p@_context *context);

/* Takes one pointer for each input and each output, in the order above. No output may overlap another tensor. */
int @p@_run(@p@_context *context, const void *const *inputs, void *const *outputs);

/* The name, type and shape of each input and output, as JSON. */
const char *@p@_ports(void);

/* For @P@_ERROR_INDEX it names the operator that last failed on this thread. */
const char *@p@_error_text(int code);

#ifdef __cplusplus
}
#endif

#endif
