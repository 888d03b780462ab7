/* The loops that measure a core's limits. limits.py builds them for the host and times them. */

#include <stddef.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES), aligned(4)));

/* Two units with a latency of up to five cycles need ten chains; twelve fit in any register file.
 */
#define CHAINS 12
/* A prefetcher runs further ahead over several streams than over one. */
#define STREAMS 4

/* Keeps results alive. */
static volatile Vector sink;

/* Returns the number of floating-point operations done. */
double multiplyAdd(size_t trips) {
  const Vector scale = sink * 0.0f + 0.5f;
  const Vector offset = sink * 0.0f + 1.0f;
  Vector chains[CHAINS];
  for (int chain = 0; chain < CHAINS; ++chain) chains[chain] = offset + (float)chain;
  for (size_t trip = 0; trip < trips; ++trip) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; ++chain) chains[chain] = chains[chain] * scale + offset;
  }
  for (int chain = 0; chain < CHAINS; ++chain) sink = chains[chain];
  return 2.0 * (double)trips * CHAINS * (VECTOR_BYTES / sizeof(float));
}

/* Sums of the intrinsics' own type would make GCC keep two copies of each, and spill them. */
typedef unsigned Sums __attribute__((vector_size(VECTOR_BYTES)));
typedef long long Bytes __attribute__((vector_size(VECTOR_BYTES)));

/* Adds four products of bytes to each sum, in the fewest instructions that the host has. */
static inline Sums addProducts(Sums sums, Bytes a, Bytes b) {
#if defined(__AVX512VNNI__)
  return (Sums)_mm512_dpbusd_epi32((Bytes)sums, a, b);
#elif defined(__AVX512BW__)
  return sums + (Sums)_mm512_madd_epi16(_mm512_maddubs_epi16(a, b), _mm512_set1_epi16(1));
#elif defined(__AVXVNNI__)
  return (Sums)_mm256_dpbusd_avx_epi32((Bytes)sums, a, b);
#elif defined(__AVX2__) && VECTOR_BYTES == 32
  return sums + (Sums)_mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1));
#elif defined(__ARM_FEATURE_DOTPROD)
  return (Sums)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b);
#else
  for (int byte = 0; byte < 4; ++byte) {
    sums += ((Sums)a >> 8 * byte & 255) * ((Sums)b >> 8 * byte & 255);
  }
  return sums;
#endif
}

/* Returns the number of operations done on bytes. Each chain multiplies its own sums, so that the
 * compiler can neither share a product nor take it out of the loop. */
double multiplyBytes(size_t trips) {
  const Sums factor = (Sums)(sink * 0.0f + 0.3f);
  Sums chains[CHAINS];
  for (int chain = 0; chain < CHAINS; ++chain) chains[chain] = factor + (unsigned)chain;
  for (size_t trip = 0; trip < trips; ++trip) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; ++chain) {
      chains[chain] = addProducts(chains[chain], (Bytes)chains[chain], (Bytes)factor);
    }
  }
  Sums all = factor;
  for (int chain = 0; chain < CHAINS; ++chain) all ^= chains[chain];
  /* Small whole numbers, since the other loops start from the sink and need it finite. */
  sink = (Vector){(float)(all[0] & 1)};
  return 2.0 * (double)trips * CHAINS * VECTOR_BYTES;
}

/* Returns the number of bytes read. */
double readAll(const Vector* data, size_t bytes) {
  const size_t length = bytes / VECTOR_BYTES / STREAMS;
  Vector sums[STREAMS] = {{0}};
  for (size_t index = 0; index < length; ++index) {
#pragma GCC unroll 4
    for (int stream = 0; stream < STREAMS; ++stream) sums[stream] += data[stream * length + index];
  }
  for (int stream = 0; stream < STREAMS; ++stream) sink = sums[stream];
  return (double)length * STREAMS * VECTOR_BYTES;
}
