/* The vocabulary that every kernel is written in. The including file defines REAL_BYTES (4 or 8)
 * and VECTOR_BYTES (0 for plain scalar C); this is the only file that knows instruction sets. */
#pragma once

#include "../base/basics.h"

#if REAL_BYTES == 4
typedef float real;
typedef uint32_t real_bits;
#define BY_PRECISION(single, double_) single
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_PRECISION(single, double_) double_
#endif

#define REAL_TYPE BY_PRECISION(CMLP_FLOAT32, CMLP_FLOAT64)

/* INLINE functions take compile-time constants as arguments, and fold them as templates would. A
 * build for size does so only with KERNEL ones, which run once for each weight or unit. */
#if defined(__GNUC__) || defined(__clang__)
#define KERNEL static inline __attribute__((always_inline))
#ifdef __OPTIMIZE_SIZE__
#define INLINE static inline
#define OUTLINE static
#define UNROLL
#else
#define INLINE KERNEL
#define OUTLINE static __attribute__((noinline))
#define UNROLL UNROLL_KERNEL
#endif
#ifdef __clang__ /* which would take a count as a partial unrolling, before it knows the bounds */
#define UNROLL_KERNEL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed" /* a loop that can end early may stay a loop */
#else
#define UNROLL_KERNEL _Pragma("GCC unroll 16")
#endif
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define PREFETCH(address) __builtin_prefetch(address)
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2) /* into L2 */
#else
#define KERNEL static inline
#define UNROLL_KERNEL
#define INLINE static inline
#define OUTLINE static
#define UNROLL
#define RARELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#define PREFETCH_FAR(address) ((void)(address))
#endif

/* Before a function with a loop of many choices. These passes would turn them into branches, which
 * cannot be vectorised. */
#if __GNUC__ >= 12 && !defined(__clang__) && !defined(__OPTIMIZE_SIZE__)
#define WITHOUT_BRANCHES __attribute__((optimize("no-thread-jumps,no-tree-pre,no-tree-sink")))
#else
#define WITHOUT_BRANCHES
#endif

/* Before a loop whose rounds touch different memory, so that it may be vectorised. */
#if defined(__GNUC__) && !defined(__clang__)
#define INDEPENDENT _Pragma("GCC ivdep")
#else
#define INDEPENDENT
#endif

#if VECTOR_BYTES
#define LANES (VECTOR_BYTES / REAL_BYTES)
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef vec unaligned_vec __attribute__((aligned(REAL_BYTES)));
#define MASK(comparison) ((vec_bits)(comparison))
#else
#define LANES 1
typedef real vec, unaligned_vec;
typedef real_bits vec_bits;
#define MASK(comparison) (0 - (vec_bits)(comparison))
#endif

#if VECTOR_BYTES && defined(__x86_64__)
#include <immintrin.h>
#if VECTOR_BYTES == 64
#define X86(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#elif VECTOR_BYTES == 32
#define X86(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#else
#define X86(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)
#endif
#elif VECTOR_BYTES && defined(__aarch64__)
#include <arm_neon.h>
#define NEON(name) BY_PRECISION(v##name##q_f32, v##name##q_f64)
#endif

#if VECTOR_BYTES == 64 || defined(NEON)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* EACH_LANE(f, k) is the list f(0, k), f(1, k), ... with one item per lane. */
#define LANES_2(f, k, i) f(i, k), f(i + 1, k)
#define LANES_4(f, k, i) LANES_2(f, k, i), LANES_2(f, k, i + 2)
#define LANES_8(f, k, i) LANES_4(f, k, i), LANES_4(f, k, i + 4)
#if LANES == 16
#define EACH_LANE(f, k) LANES_8(f, k, 0), LANES_8(f, k, 8)
#elif LANES == 8
#define EACH_LANE(f, k) LANES_8(f, k, 0)
#elif LANES == 4
#define EACH_LANE(f, k) LANES_4(f, k, 0)
#elif LANES == 2
#define EACH_LANE(f, k) LANES_2(f, k, 0)
#else
#define EACH_LANE(f, k) f(0, k)
#endif
#define LANE_PLUS(i, k) ((i) + (k))
#define LANE_PARTNER(i, k) (((i) ^ (k)) % LANES)
#define LANE_ALTERNATE(i, k) (2 * (i) + (k))
/* Shuffles are cheapest within pieces of 16 bytes, or of whole pieces. */
#define PIECE_LANES (LANES > 1 ? 16 / REAL_BYTES : 1)
#define LANE_WITHIN_PIECES(i, k)                                       \
    ((i) / PIECE_LANES * PIECE_LANES + (2 * (i) + (k)) % PIECE_LANES + \
     2 * (i) / PIECE_LANES % 2 * LANES)
#define LANE_OF_PIECES(i, k) ((2 * ((i) / PIECE_LANES) + (k)) * PIECE_LANES + (i) % PIECE_LANES)

/* Lane i of the result is lane f(i, k) of a and b laid end to end. */
#if LANES == 1
#define SHUFFLE(a, b, f, k) (f(0, k) ? (b) : (a))
#elif defined(__clang__)
#define SHUFFLE(a, b, f, k) __builtin_shufflevector(a, b, EACH_LANE(f, k))
#else
#define SHUFFLE(a, b, f, k) __builtin_shuffle(a, b, (vec_bits){EACH_LANE(f, k)})
#endif

INLINE size_t padded(size_t n) { return (n + LANES - 1) / LANES * LANES; }

/* The index of the lowest bit that is set. */
INLINE size_t lowest_bit(uint64_t bits) {
#if defined(__GNUC__) || defined(__clang__)
    return (size_t)__builtin_ctzll(bits);
#else
    size_t index = 0;
    while (!(bits >> index & 1)) index++;
    return index;
#endif
}

INLINE size_t count_bits(uint64_t bits) {
#if defined(__GNUC__) || defined(__clang__)
    return (size_t)__builtin_popcountll(bits);
#else
    size_t count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
#endif
}

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec load(const real *from) { return *(const unaligned_vec *)from; }
INLINE void store(real *to, vec v) { *(unaligned_vec *)to = v; }
INLINE vec_bits lane_indices(void) { return (vec_bits){EACH_LANE(LANE_PLUS, 0)}; }

/* For a value that is used twice: GCC would otherwise load it twice, and loads are the scarcer. */
INLINE vec in_register(vec v) {
#ifdef X86
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* address + step. GCC would otherwise work out every address of an unrolled loop beforehand, and
 * have no registers for them. */
INLINE real *onward(const real *address, size_t step) {
    address += step;
#ifdef X86
    __asm__("" : "+r"(address));
#endif
    return (real *)address;
}

typedef union {
    vec value;
    vec_bits bits;
    real lane[LANES];
    real_bits lane_bits[LANES];
} vec_view;

INLINE vec_bits to_bits(vec v) { return (vec_view){.value = v}.bits; }
INLINE vec from_bits(vec_bits bits) { return (vec_view){.bits = bits}.value; }
INLINE real first_lane(vec v) { return (vec_view){.value = v}.lane[0]; }

KERNEL vec choose(vec_bits mask, vec yes, vec no) {
#if LANES == 1
    return mask ? yes : no;
#else
    return from_bits((mask & to_bits(yes)) | (~mask & to_bits(no)));
#endif
}

/* A mask of the first n lanes, where n may exceed LANES. A table is sooner than a comparison. */
KERNEL vec_bits first_lanes(size_t n) {
#define LANE_SET(i, k) ~(real_bits)0
    static const real_bits masks[2 * LANES] = {EACH_LANE(LANE_SET, 0)};
    vec_bits mask;
    memcpy(&mask, masks + LANES - smaller(n, LANES), sizeof mask);
    return mask;
}

/* The first n lanes of v, and `rest` in the others. n may exceed LANES. */
KERNEL vec keep_first(vec v, size_t n, real rest) {
#if VECTOR_BYTES == 64
    return X86(mask_mov)(splat(rest), (1u << smaller(n, LANES)) - 1, v);
#elif LANES == 1
    return n ? v : rest;
#else
    return choose(first_lanes(n), v, splat(rest));
#endif
}

/* Reads n <= LANES numbers and touches nothing past them. The other lanes are 0. */
INLINE vec load_first(const real *from, size_t n) {
#if VECTOR_BYTES == 64
    return X86(maskz_loadu)((1u << n) - 1, from);
#elif VECTOR_BYTES == 32
    return X86(maskload)(from, (__m256i)first_lanes(n));
#else
#define LANE_IF_PRESENT(i, n) ((size_t)(i) < (n) ? from[i] : 0)
    return (vec){EACH_LANE(LANE_IF_PRESENT, n)};
#endif
}

/* The same where n may exceed LANES. */
INLINE vec load_up_to(const real *from, size_t n) {
    return n >= LANES ? load(from) : load_first(from, n);
}

/* The same for doubles, less `shift` unless that is NULL, and then rounded. */
INLINE vec load_doubles(const double *from, const double *shift, size_t n) {
#if VECTOR_BYTES == 64 && REAL_BYTES == 4
    const unsigned mask = (1u << n) - 1;
    __m256 halves[2];
    for (int h = 0; h < 2; h++) {
        const __mmask8 own = (__mmask8)(mask >> 8 * h);
        __m512d x = _mm512_maskz_loadu_pd(own, from + 8 * h);
        if (shift) x -= _mm512_maskz_loadu_pd(own, shift + 8 * h);
        halves[h] = _mm512_cvtpd_ps(x);
    }
    return _mm512_insertf32x8(_mm512_castps256_ps512(halves[0]), halves[1], 1);
#elif VECTOR_BYTES == 32 && REAL_BYTES == 4
    __m128 halves[2];
    for (int h = 0; h < 2; h++) {
        const __m256i own = (__m256i){0, 1, 2, 3} + 4 * h < (long long)n;
        __m256d x = _mm256_maskload_pd(from + 4 * h, own);
        if (shift) x -= _mm256_maskload_pd(shift + 4 * h, own);
        halves[h] = _mm256_cvtpd_ps(x);
    }
    return _mm256_set_m128(halves[1], halves[0]);
#else
#define LANE_ROUNDED(i, n) ((size_t)(i) < (n) ? (real)(from[i] - (shift ? shift[i] : 0)) : 0)
    return (vec){EACH_LANE(LANE_ROUNDED, n)};
#endif
}

INLINE void store_first(real *to, vec v, size_t n) {
#if VECTOR_BYTES == 64
    X86(mask_storeu)(to, (1u << n) - 1, v);
#else /* AVX2's masked store is slow on AMD's CPUs */
    const real *from = (const real *)&v;
    UNROLL
    for (size_t size = LANES; size; size /= 2)
        if (n & size) memcpy(to, from, size * sizeof *to), to += size, from += size;
#endif
}

INLINE void store_up_to(real *to, vec v, size_t n) {
    if (n >= LANES)
        store(to, v);
    else
        store_first(to, v, n);
}

/* a * b + c, with one rounding where the hardware offers it. */
INLINE vec madd(vec a, vec b, vec c) {
#if VECTOR_BYTES >= 32
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(fma)(c, a, b);
#else
    return a * b + c;
#endif
}

/* c + the sum of two products in each lane, where a lane holds two bfloat16 numbers. */
#define HAS_PAIRS (KNOWS_BFLOAT16 && VECTOR_BYTES == 64 && REAL_BYTES == 4)
INLINE vec madd_pairs(vec a, vec b, vec c) {
#if HAS_PAIRS /* in assembly, as the rest of the engine must run on CPUs that lack it */
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
#endif
    return (void)a, (void)b, c;
}

/* Both return b if it is NaN, so that a clamp never hides one. */
#ifdef X86
KERNEL vec vmax(vec a, vec b) { return X86(max)(a, b); }
KERNEL vec vmin(vec a, vec b) { return X86(min)(a, b); }
#else
KERNEL vec vmax(vec a, vec b) { return choose(MASK(a > b), a, b); }
KERNEL vec vmin(vec a, vec b) { return choose(MASK(a < b), a, b); }
#endif

INLINE vec vsqrt(vec v) {
#ifdef X86
    return X86(sqrt)(v);
#elif defined(NEON)
    return NEON(sqrt)(v);
#else
    return BY_PRECISION(sqrtf, sqrt)(v);
#endif
}

/* Of a positive number; 0 for infinity. One Newton step takes an estimate of 14 bits to all of a
 * float's. */
INLINE vec inverse_root(vec v) {
#if VECTOR_BYTES == 64 && REAL_BYTES == 4
    const vec estimate = _mm512_rsqrt14_ps(v), finite = _mm512_min_ps(splat(FLT_MAX), v);
    return madd(estimate * 0.5f, madd(finite * estimate, -estimate, splat(1)), estimate);
#else
    return 1 / vsqrt(v);
#endif
}

INLINE real real_sqrt(real x) { return BY_PRECISION(sqrtf, sqrt)(x); }
INLINE real real_log(real x) { return BY_PRECISION(logf, log)(x); }

INLINE vec_bits sign_of(vec v) { return to_bits(v) & to_bits(splat((real)-0.0)); }
INLINE vec vabs(vec v) { return from_bits(to_bits(v) ^ sign_of(v)); }

/* A sum of squares in two chains that are taken in turn, so that each waits half as long. */
typedef struct {
    vec later, earlier;
} square_chains;

KERNEL void add_square(square_chains *sum, vec x) {
    *sum = (square_chains){madd(x, x, sum->earlier), sum->later};
}

INLINE vec add_or_max(vec a, vec b, bool maximum) { return maximum ? vmax(a, b) : a + b; }

/* Spreads the sum or maximum of the first n lanes over those lanes. The rest must be neutral. */
INLINE vec across(vec v, size_t n, bool maximum) {
    if (LANES > 8 && n > 8) v = add_or_max(v, SHUFFLE(v, v, LANE_PARTNER, 8), maximum);
    if (LANES > 4 && n > 4) v = add_or_max(v, SHUFFLE(v, v, LANE_PARTNER, 4), maximum);
    if (LANES > 2 && n > 2) v = add_or_max(v, SHUFFLE(v, v, LANE_PARTNER, 2), maximum);
    if (LANES > 1 && n > 1) v = add_or_max(v, SHUFFLE(v, v, LANE_PARTNER, 1), maximum);
    return v;
}

INLINE real sum_lanes(vec v) { return first_lane(across(v, LANES, false)); }

INLINE vec evens(vec a, vec b) { return SHUFFLE(a, b, LANE_ALTERNATE, 0); }
INLINE vec odds(vec a, vec b) { return SHUFFLE(a, b, LANE_ALTERNATE, 1); }

/* Half of a's and b's lanes, in one instruction: alternate lanes of each piece or, once each stands
 * for enough `merged` vectors to fill a piece, alternate pieces. */
INLINE vec deal(vec a, vec b, const int merged, const bool odd) {
    if (merged < PIECE_LANES)
        return odd ? SHUFFLE(a, b, LANE_WITHIN_PIECES, 1) : SHUFFLE(a, b, LANE_WITHIN_PIECES, 0);
    return odd ? SHUFFLE(a, b, LANE_OF_PIECES, 1) : SHUFFLE(a, b, LANE_OF_PIECES, 0);
}

INLINE vec add_pairs(vec a, vec b, const int merged) {
    return deal(a, b, merged, false) + deal(a, b, merged, true);
}

/* Folds `count` vectors, a power of two, of which each is `merged` folded ones. Once LANES are
 * merged, lane i is the sum of the i-th: three instructions a vector, where sum_lanes takes two per
 * halving. Overwrites v. */
INLINE vec fold_further(vec *v, const int count, const int merged) {
    UNROLL
    for (int round = 1; round < count; round *= 2) {
        UNROLL
        for (int i = 0; i < count / round / 2; i++)
            v[i] = add_pairs(v[2 * i], v[2 * i + 1], merged * round);
    }
    return v[0];
}

INLINE vec fold(vec *v, const int count) { return fold_further(v, count, 1); }

/* sum_lanes of four vectors, for little more than the price of one. */
INLINE void sum_four(real sums[4], vec a, vec b, vec c, vec d) {
#if LANES >= 4
    vec all = fold((vec[]){a, b, c, d}, 4);
    UNROLL
    for (int merged = 4; merged < LANES; merged *= 2) all = add_pairs(all, all, merged);
    memcpy(sums, &all, 4 * sizeof *sums);
#else
    sums[0] = sum_lanes(a), sums[1] = sum_lanes(b), sums[2] = sum_lanes(c), sums[3] = sum_lanes(d);
#endif
}

/* Each round trades one bit of an element's row for one of its lane. */
INLINE void transpose(vec v[LANES]) {
    UNROLL
    for (int merged = 1; merged < LANES; merged *= 2) {
        vec next[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            next[i] = deal(v[2 * i], v[2 * i + 1], merged, false);
            next[i + LANES / 2] = deal(v[2 * i], v[2 * i + 1], merged, true);
        }
        UNROLL
        for (int i = 0; i < LANES; i++) v[i] = next[i];
    }
}

/* Bit i is set where lane i is not 0. */
INLINE uint32_t nonzero_lanes(vec v) {
#if VECTOR_BYTES == 64
    BY_PRECISION(__mmask16, __mmask8)
    mask = BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(v, splat(0), _CMP_NEQ_UQ);
    __asm__("" : "+k"(mask)); /* or GCC 12 may spill the mask, and read it back wider */
    return mask;
#elif defined(X86)
    return (uint32_t)X86(movemask)(from_bits(MASK(v != splat(0))));
#else
    uint32_t bits = 0;
    UNROLL
    for (int i = 0; i < LANES; i++) bits |= (uint32_t)((vec_view){.value = v}.lane[i] != 0) << i;
    return bits;
#endif
}

/* Whether any lane exceeds the limit. */
INLINE bool any_above(vec v, real limit) {
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(v, splat(limit), _CMP_GT_OQ);
#else
    return nonzero_lanes(from_bits(MASK(v > splat(limit)) & to_bits(splat(1))));
#endif
}

/* Appends first + i for each lane i that is not 0, and returns how many. May write 16 entries. */
INLINE size_t list_nonzero_lanes(uint32_t *list, vec v, uint32_t first) {
    uint32_t bits = nonzero_lanes(v);
#if VECTOR_BYTES == 64
    __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    __m512i indices = _mm512_add_epi32(lanes, _mm512_set1_epi32((int)first));
    _mm512_storeu_si512(list, _mm512_maskz_compress_epi32((__mmask16)bits, indices));
    return (size_t)__builtin_popcount(bits);
#elif LANES >= 4
    typedef uint32_t four __attribute__((vector_size(16)));
    static const four set_bits[16] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                      {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                      {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    size_t count = 0;
    UNROLL
    for (uint32_t i = 0; i < LANES; i += 4, bits >>= 4) {
        const four indices = set_bits[bits % 16] + first + i;
        memcpy(list + count, &indices, sizeof indices);
        count += UINT64_C(0x4332322132212110) >> bits % 16 * 4 & 7; /* how many are set */
    }
    return count;
#else
    size_t count = 0;
    UNROLL
    for (uint32_t i = 0; i < LANES; i++) {
        list[count] = first + i;
        count += bits >> i & 1;
    }
    return count;
#endif
}
