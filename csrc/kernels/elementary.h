/* exp, expm1, log1p and log on vectors, to a few ulp. All of them pass NaN on. */
#pragma once

#include "vector.h"

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define LN2 ((real)0.6931471805599453)
/* Adding this rounds a number to an integer, and leaves that integer in the low bits. */
#define ROUNDER ((real)1.5 * (real)((real_bits)1 << MANTISSA_BITS))

/* 2^n, from n + ROUNDER. */
INLINE vec power_of_two(vec rounded) {
    return from_bits((to_bits(rounded) + EXPONENT_BIAS) << MANTISSA_BITS);
}

/* sum of c[i] x^i for an even count, as two chains so that each waits half as long. */
INLINE vec polynomial(vec x, const real *c, int count) {
    vec square = x * x, even = splat(c[count - 2]), odd = splat(c[count - 1]);
    UNROLL
    for (int i = count - 4; i >= 0; i -= 2) {
        even = madd(even, square, splat(c[i]));
        odd = madd(odd, square, splat(c[i + 1]));
    }
    return madd(odd, x, even);
}

/* Splits x into n ln 2 + r with |r| <= ln 2 / 2. Returns e^r - 1, and n + ROUNDER. */
INLINE vec reduced_expm1(vec x, vec *rounded) {
    static const real inverse_factorials[] = {
        1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
        1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    /* ln 2 in two parts, the first so short that n times it is exact. */
    const real ln2_high = BY_PRECISION(0x1.62e4p-1f, 0x1.62e42feep-1);
    const real ln2_low = BY_PRECISION(1.42860682030941723e-6f, 1.90821492927058770e-10);
    *rounded = madd(x, splat(1 / LN2), splat(ROUNDER));
    vec n = *rounded - ROUNDER;
    vec r = madd(n, splat(-ln2_low), madd(n, splat(-ln2_high), x));
    return madd(r * r, polynomial(r, inverse_factorials, BY_PRECISION(6, 12)), r);
}

INLINE vec vexp(vec x) {
    const real beyond_range = BY_PRECISION(110, 760);
    vec rounded;
    vec rest = reduced_expm1(vmin(splat(beyond_range), vmax(splat(-beyond_range), x)), &rounded);
    /* 2^n is applied in halves, as at the ends of the range it is not a number itself. */
    vec n = rounded - ROUNDER, half = madd(n, splat((real)0.5), splat(ROUNDER));
    vec scale = power_of_two(half);
    return madd(rest, scale, scale) * power_of_two(n - (half - ROUNDER) + ROUNDER);
}

/* e^x for x <= 0, in one step: where 2^n underflows, its bits are those of 0. */
INLINE vec vexp_negative(vec x) {
    vec rounded, rest = reduced_expm1(vmax(splat(BY_PRECISION(-88, -709)), x), &rounded);
    return (rest + 1) * power_of_two(rounded);
}

/* e^x - 1 for x <= 0. */
INLINE vec vexpm1(vec x) {
    vec rounded, rest = reduced_expm1(vmax(splat(-80), x), &rounded);
    vec scale = power_of_two(rounded);
    return madd(rest, scale, scale - 1);
}

/* log(1 + x) for x in [0, 1]: with 1 + x = 2^n (1 + f), it is n ln 2 + 2 atanh(f / (2 + f)). */
INLINE vec vlog1p(vec x) {
    static const real atanh_series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                        2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    vec_bits halved = MASK(x > splat((real)0.41421356237309503));
    vec f = choose(halved, (x - 1) * (real)0.5, x);
    vec s = f / (f + 2), square = s * s;
    vec tail = polynomial(square, atanh_series, BY_PRECISION(4, 10));
    return choose(halved, splat(LN2), splat(0)) + madd(s * square, tail, s + s);
}

/* log x for x >= 1, which is 2^n times a number in [1, 2). */
INLINE vec vlog(vec x) {
    const vec_bits fraction = to_bits(x) & (((real_bits)1 << MANTISSA_BITS) - 1);
    const vec n = from_bits(to_bits(splat(ROUNDER)) + (to_bits(x) >> MANTISSA_BITS)) -
                  (ROUNDER + EXPONENT_BIAS);
    return madd(n, splat(LN2), vlog1p(from_bits(fraction | to_bits(splat(1))) - 1)) + (x - x);
}
