/* The two loops that measure a core's limits. limits.py builds them for the host and times them. */

#include <stddef.h>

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
