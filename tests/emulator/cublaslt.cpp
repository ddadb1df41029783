// Stands in for libcublasLt. NVIDIA's own header gives each signature, enum and struct.
//
// It refuses what the library's documentation forbids, and hands each valid product to cublaslt.py.

#include <stddef.h>

// Of the CUDA runtime's headers, which need nvcc's, cublasLt.h uses only these names.
#define __DRIVER_TYPES_H__
#define CU_COMPLEX_H_
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
typedef struct CUstream_st* cudaStream_t;
struct cuComplex {};
struct cuDoubleComplex {};
struct __half {};
struct __nv_bfloat16 {};

#include <cublasLt.h>

#include <cstring>
#include <string>

namespace {

constexpr cublasStatus_t OK = CUBLAS_STATUS_SUCCESS, INVALID = CUBLAS_STATUS_INVALID_VALUE,
                         UNSUPPORTED = CUBLAS_STATUS_NOT_SUPPORTED;

struct Layout {
  cudaDataType type;
  uint64_t rows, columns;
  int64_t leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transa = CUBLAS_OP_N, transb = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

// An algorithm is the most demanding one that its preferences allow, and so holds a copy of them.
struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignment[4] = {256, 256, 256, 256};
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

// It gets a request as JSON, and answers with a number that is 0 for a refusal.
long (*ask)(const char*);
long descriptors;

template <class Own, class Opaque>
cublasStatus_t create(Opaque** made, Own value) {
  *made = reinterpret_cast<Opaque*>(new Own(value));
  ++descriptors;
  return OK;
}

template <class Own, class Opaque>
cublasStatus_t destroy(Opaque* made) {
  delete reinterpret_cast<Own*>(made);
  --descriptors;
  return OK;
}

template <class Field>
cublasStatus_t set(Field& field, const void* value, size_t size) {
  if (!value || size != sizeof field) return INVALID;
  memcpy(&field, value, size);
  return OK;
}

template <class Value>
std::string field(const char* name, Value value) {
  return std::string(", \"") + name + "\": " + std::to_string(value);
}

std::string text(const char* name, const char* value) {
  return std::string(", \"") + name + "\": \"" + value + '"';
}

long request(const char* kind, const std::string& fields) {
  return ask((std::string("{\"kind\": \"") + kind + '"' + fields + '}').c_str());
}

uintptr_t number(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

const char* dtype_name(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return "float16";
    case CUDA_R_16BF: return "bfloat16";
    case CUDA_R_32F: return "float32";
    case CUDA_R_64F: return "float64";
    default: return nullptr;
  }
}

size_t item_bytes(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

// What the factors are rounded to. It is null unless the documentation's table has these types.
const char* factor_type(const Operation& op, cudaDataType type) {
  if (op.scale != (type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F)) return nullptr;
  switch (op.compute) {
    case CUBLAS_COMPUTE_64F: return type == CUDA_R_64F ? "float64" : nullptr;
    case CUBLAS_COMPUTE_32F: return type != CUDA_R_64F ? dtype_name(type) : nullptr;
    case CUBLAS_COMPUTE_32F_FAST_TF32: return type == CUDA_R_32F ? "tf32" : nullptr;
    case CUBLAS_COMPUTE_32F_FAST_16BF: return type == CUDA_R_32F ? "bfloat16" : nullptr;
    default: return nullptr;
  }
}

struct Product {
  const Operation& op;
  // A, B, C and D.
  const Layout* layouts[4];

  Product(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
          cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d)
      : op(*(Operation*)operation), layouts{(Layout*)a, (Layout*)b, (Layout*)c, (Layout*)d} {}

  cublasStatus_t check() const {
    const Layout &a = *layouts[0], &b = *layouts[1], &c = *layouts[2], &d = *layouts[3];
    for (const Layout* each : layouts) {
      if (each->leading < int64_t(each->rows) || each->batch != d.batch) return INVALID;
      if (each->type != d.type || each->batch_stride < 0) return UNSUPPORTED;
      if (each->leading > INT32_MAX || each->columns > INT32_MAX) return UNSUPPORTED;
    }
    for (int32_t each : {op.transa, op.transb})
      if (each != CUBLAS_OP_N && each != CUBLAS_OP_T) return INVALID;
    const bool ta = op.transa == CUBLAS_OP_T, tb = op.transb == CUBLAS_OP_T;
    if ((ta ? a.columns : a.rows) != d.rows || (tb ? b.rows : b.columns) != d.columns ||
        (ta ? a.rows : a.columns) != (tb ? b.columns : b.rows) || c.rows != d.rows ||
        c.columns != d.columns)
      return INVALID;
    if (d.batch > 1 && d.batch_stride < int64_t(d.leading * d.columns)) return INVALID;
    if (!factor_type(op, d.type)) return UNSUPPORTED;
    const uint32_t activation = op.epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    if (op.epilogue != CUBLASLT_EPILOGUE_DEFAULT && op.epilogue != CUBLASLT_EPILOGUE_BIAS &&
        activation != CUBLASLT_EPILOGUE_RELU && activation != CUBLASLT_EPILOGUE_GELU)
      return UNSUPPORTED;
    if (op.epilogue & CUBLASLT_EPILOGUE_BIAS && !op.bias) return INVALID;
    return number(op.bias) % 16 ? UNSUPPORTED : OK;
  }

  std::string fields(const void* const (&pointers)[4]) const {
    std::string all = text("dtype", dtype_name(layouts[3]->type)) +
                      text("factors", factor_type(op, layouts[3]->type)) +
                      field("batch", layouts[3]->batch) +
                      field("transa", op.transa == CUBLAS_OP_T) +
                      field("transb", op.transb == CUBLAS_OP_T) +
                      field("relu", op.epilogue & CUBLASLT_EPILOGUE_RELU) +
                      field("gelu", op.epilogue & CUBLASLT_EPILOGUE_GELU) +
                      field("bias", op.epilogue & CUBLASLT_EPILOGUE_BIAS ? number(op.bias) : 0);
    for (int n = 0; n < 4; ++n)
      all += std::string(", \"") + "abcd"[n] + "\": {\"address\": " +
             std::to_string(number(pointers[n])) + field("rows", layouts[n]->rows) +
             field("columns", layouts[n]->columns) + field("leading", layouts[n]->leading) +
             field("batch_stride", layouts[n]->batch_stride) + '}';
    return all;
  }
};

}  // namespace

extern "C" void set_listener(long (*listener)(const char*)) { ask = listener; }
extern "C" long live_descriptors() { return descriptors; }

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == UNSUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_OTHER";
}

const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in refused"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = cublasLtHandle_t(request("create", ""));
  return *handle ? OK : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return dtype_name(type) ? create(made, Layout{type, rows, columns, leading}) : UNSUPPORTED;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(made, Operation{compute, scale});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return create(made, Preference{});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t it) { return destroy<Layout>(it); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t it) { return destroy<Operation>(it); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t it) {
  return destroy<Preference>(it);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t it,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t size) {
  Layout& layout = *(Layout*)it;
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(layout.batch, value, size);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return set(layout.batch_stride, value, size);
    default: return INVALID;
  }
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t it,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t size) {
  Operation& op = *(Operation*)it;
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return set(op.transa, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return set(op.transb, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(op.epilogue, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(op.bias, value, size);
    default: return INVALID;
  }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t it,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t size) {
  Preference& wish = *(Preference*)it;
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set(wish.workspace, value, size);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return set(wish.reductions, value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return set(wish.alignment[0], value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return set(wish.alignment[1], value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return set(wish.alignment[2], value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return set(wish.alignment[3], value, size);
    default: return INVALID;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t op,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  const Product product(op, a, b, c, d);
  const Preference& wish = *(Preference*)preference;
  *found = 0;
  if (requested < 1) return INVALID;
  if (const cublasStatus_t status = product.check()) return status;
  if (!request("heuristic", field("handle", number(handle)) + product.fields({}))) return UNSUPPORTED;
  results[(*found)++] = {{}, wish.workspace, OK, 1};
  memcpy(&results[0].algo, &wish, sizeof wish);
  return OK;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t op, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Product product(op, a_layout, b_layout, c_layout, d_layout);
  if (const cublasStatus_t status = product.check()) return status;
  if (!algo) return INVALID;
  Preference needs;
  memcpy(&needs, algo, sizeof needs);
  if (workspace_bytes < needs.workspace || number(workspace) % 256) return INVALID;
  const void* const pointers[4] = {a, b, c, d};
  for (int n = 0; n < 4; ++n) {
    const Layout& layout = *product.layouts[n];
    const size_t item = item_bytes(layout.type);
    const size_t steps = layout.leading * item | (layout.batch > 1) * layout.batch_stride * item;
    if (!pointers[n]) return INVALID;
    if (needs.alignment[n] < item || (number(pointers[n]) | steps) % needs.alignment[n])
      return UNSUPPORTED;
  }
  const Layout &of_c = *product.layouts[2], &of_d = *product.layouts[3];
  if (c == d && (of_c.leading != of_d.leading || of_c.batch_stride != of_d.batch_stride))
    return INVALID;
  const auto scalar = [&](const void* at) {
    return product.op.scale == CUDA_R_64F ? *(const double*)at : *(const float*)at;
  };
  const uint32_t narrow = CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  const std::string fields = field("handle", number(handle)) + product.fields(pointers) +
                             field("alpha", scalar(alpha)) + field("beta", scalar(beta)) +
                             field("workspace", number(workspace)) +
                             field("workspace_bytes", needs.workspace) +
                             field("rounds_partial_sums", needs.reductions & narrow) +
                             field("stream", number(stream));
  return request("matmul", fields) ? OK : CUBLAS_STATUS_EXECUTION_FAILED;
}
