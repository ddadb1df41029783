// Prints the fragment layouts that NVIDIA's CuTe declares, as the text of layouts.h.
#include <cstdio>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/copy_traits_sm75.hpp>

using namespace cute;

// Prints `layout(lane, value)` for each lane, of every `step`th value, in units of `step`.
template <class Layout>
void print_table(const char* name, const char* part, int step = 1) {
  const int values = size<1>(Layout()) / step;
  printf("constexpr unsigned char %s_%s[32][%d] = {", name, part, values);
  for (int lane = 0; lane < 32; ++lane) {
    printf(lane % (values > 4 ? 2 : 4) ? " {" : "\n    {");
    for (int value = 0; value < values; ++value) {
      printf(value ? ", %d" : "%d", int(Layout()(lane, value * step)) / step);
    }
    printf("},");
  }
  printf("\n};\n");
}

template <class Instruction>
void print_product(const char* name) {
  using Traits = MMA_Traits<Instruction>;
  print_table<typename Traits::ALayout>(name, "A");
  print_table<typename Traits::BLayout>(name, "B");
  print_table<typename Traits::CLayout>(name, "C");
}

int main() {
  printf(
      "// Which element each value of each lane is, as layouts.cpp prints it from NVIDIA's CuTe.\n"
      "// A is 16 x K, B is 8 x K and C is 16 x 8, and all are numbered column by column.\n"
      "// The elements of ldmatrix are 32-bit words.\n"
      "#pragma once\n\n");
  print_product<SM75_16x8x8_F32F16F16F32_TN>("HALF_K8");
  print_product<SM80_16x8x16_F32F16F16F32_TN>("HALF");
  print_product<SM80_16x8x16_F32BF16BF16F32_TN>("BFLOAT");
  print_product<SM80_16x8x8_F32TF32TF32F32_TN>("TF32");
  print_table<Copy_Traits<SM75_U32x4_LDSM_N>::SrcLayout>("LDMATRIX", "SOURCE", 32);
  print_table<Copy_Traits<SM75_U32x4_LDSM_N>::DstLayout>("LDMATRIX", "TARGET", 32);
}
