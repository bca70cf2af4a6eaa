/* Runs a model of one float input and one float output on zeros, with Foresee as a provider of ONNX Runtime's C API.

     cc -I ONNXRUNTIME/include example.c -L ONNXRUNTIME/lib -lonnxruntime -o example
     ./example libforesee_onnxruntime.so model.onnx [OPTION VALUE]

   The `foresee` command must be on the PATH until the cache has the model. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void check(OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

static void add_foresee(OrtEnv *env, OrtSessionOptions *options, const char *library, const char *key,
                        const char *value) {
  check(ort->RegisterExecutionProviderLibrary(env, "Foresee", library));
  const OrtEpDevice *const *devices;
  size_t count;
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t n = 0; n < count; n++) {
    if (strcmp(ort->EpDevice_EpName(devices[n]), "ForeseeExecutionProvider") != 0) continue;
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[n], 1, &key, &value, key != NULL));
  }
  /* Or ONNX Runtime's threads would take the cores from Foresee's. */
  check(ort->AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
}

static OrtValue *zeros_for(OrtSession *session, OrtAllocator *allocator) {
  OrtTypeInfo *type;
  const OrtTensorTypeAndShapeInfo *info;
  int64_t shape[16];
  size_t rank, bytes;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &info));
  check(ort->GetDimensionsCount(info, &rank));
  check(ort->GetDimensions(info, shape, 16));
  ort->ReleaseTypeInfo(type);
  OrtValue *input;
  void *data;
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(ort->GetTensorSizeInBytes(input, &bytes));
  check(ort->GetTensorMutableData(input, &data));
  memset(data, 0, bytes);
  return input;
}

int main(int count, char **arguments) {
  if (count != 3 && count != 5) return fputs("usage: example PROVIDER MODEL [OPTION VALUE]\n", stderr), 2;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtSession *session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  add_foresee(env, options, arguments[1], arguments[3], count == 5 ? arguments[4] : NULL);
  check(ort->CreateSession(env, arguments[2], options, &session));

  OrtAllocator *allocator;
  char *input_name, *output_name;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
  OrtValue *input = zeros_for(session, allocator), *output = NULL;
  check(ort->Run(session, NULL, (const char *[]){input_name}, (const OrtValue *[]){input}, 1,
                 (const char *[]){output_name}, 1, &output));
  void *results;
  check(ort->GetTensorMutableData(output, &results));
  printf("%g\n", *(float *)results);

  check(ort->AllocatorFree(allocator, input_name));
  check(ort->AllocatorFree(allocator, output_name));
  ort->ReleaseValue(input);
  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
